// Turns the body of a Messages request into the structs that RequestPath takes.
// Types are checked here, and values there.

#ifndef QUIRE_SCHEDULER_API_ANTHROPIC_REQUESTS_H_
#define QUIRE_SCHEDULER_API_ANTHROPIC_REQUESTS_H_

#include "scheduler/api/dialect/body_fields.h"
#include "scheduler/api/dialect/client_paths.h"
#include "scheduler/api/generation.h"

namespace quire::scheduler::anthropic {

struct MessagesRequest {
  ChatPrompt chat;
  GenerationRequest settings;
  bool omit_thinking = false;  // From the reply, but for its signature.
  dialect::ClientPaths paths;
};

// `endpoint` is kChat, or kTokenize for a count of tokens. An error is left in
// `body`.
MessagesRequest ReadMessagesRequest(dialect::BodyFields& body,
                                    dialect::Endpoint endpoint);

}  // namespace quire::scheduler::anthropic

#endif  // QUIRE_SCHEDULER_API_ANTHROPIC_REQUESTS_H_
