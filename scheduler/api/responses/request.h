#ifndef QUIRE_SCHEDULER_API_RESPONSES_REQUEST_H_
#define QUIRE_SCHEDULER_API_RESPONSES_REQUEST_H_

#include <string>

#include "scheduler/api/dialect/client_paths.h"
#include "scheduler/api/dialect/reading.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/responses/tools.h"

namespace quire::scheduler::responses {

// What a response should hold.
struct ResponseFormat {
  // The settings that a response repeats: fields of an object, as JSON text.
  std::string echo;
  ClientTools tools;
  bool summary = false;  // Reasoning goes in `summary`, and not in `content`.
  bool encrypted_content = false;
  bool logprobs = false;
};

struct ResponseRequest {
  ChatPrompt chat;
  GenerationRequest settings;
  ResponseFormat format;
  ClientPaths paths;
};

// Checks types, and leaves values to RequestPath. An error is left in `body`.
ResponseRequest ReadRequest(BodyFields& body);

}  // namespace quire::scheduler::responses

#endif  // QUIRE_SCHEDULER_API_RESPONSES_REQUEST_H_
