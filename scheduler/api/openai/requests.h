// Turns the body of an OpenAI or vLLM request into the structs that RequestPath
// takes. These functions check types, and RequestPath checks the values. An
// error is left in `body`.

#ifndef QUIRE_SCHEDULER_API_OPENAI_REQUESTS_H_
#define QUIRE_SCHEDULER_API_OPENAI_REQUESTS_H_

#include <string>
#include <vector>

#include "scheduler/api/dialect/body_fields.h"
#include "scheduler/api/generation.h"

namespace quire::scheduler::openai {

using dialect::BodyFields;

// What a completion's response should hold.
struct ReplyFormat {
  std::string model;
  bool chat = false;
  bool stream = false;
  bool echo = false;
  bool logprobs = false;
  bool chat_logprobs = false;  // A text's logprobs take a chat's shape.
  bool token_ids = false;
  bool tokens_as_ids = false;  // Logprobs name tokens by id, not by text.
  bool reasoning = true;
  // Whether a stream reports usage in a last chunk, and in every chunk.
  bool final_usage = false;
  bool continuous_usage = false;
};

struct CompletionRequest {
  std::vector<Prompt> prompts;  // At least one; for a chat, just one.
  GenerationRequest settings;   // Shared by all the prompts.
  ReplyFormat format;
};

CompletionRequest ReadTextCompletion(BodyFields& body);
CompletionRequest ReadChatCompletion(BodyFields& body);
TokenizeRequest ReadTokenize(BodyFields& body);
DetokenizeRequest ReadDetokenize(BodyFields& body);

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_REQUESTS_H_
