// Writes a gRPC reply in the shapes of OpenAI's API.

#ifndef QUIRE_CLI_BATCH_OPENAI_REPLY_H_
#define QUIRE_CLI_BATCH_OPENAI_REPLY_H_

#include <string>

#include "cli/batch/openai_request.h"
#include "common/json/tree.h"
#include "quire/v1/inference.pb.h"

namespace quire::cli {

// The body that /v1/completions or /v1/chat/completions would answer with.
Json CompletionOf(const OpenAiRequest& asked,
                  const v1::GenerateResponse& response,
                  const std::string& model);

// One choice without those wrappings: `text`, `finish_reason`, and whichever of
// `reasoning_content`, `tool_calls`, `logprobs` and `token_ids` it has.
Json::Object PlainChoiceOf(const OpenAiRequest& asked,
                           const v1::Choice& choice);

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_OPENAI_REPLY_H_
