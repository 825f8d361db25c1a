// Turns a request in the shape of OpenAI's API into one for gRPC.

#ifndef QUIRE_CLI_BATCH_OPENAI_REQUEST_H_
#define QUIRE_CLI_BATCH_OPENAI_REQUEST_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/json/tree.h"
#include "quire/v1/inference.pb.h"

namespace quire::cli {

struct OpenAiRequest {
  v1::GenerateRequest request;
  bool return_token_ids = false;
  bool unlimited_length = false;           // No default length may be set.
  std::vector<std::string> unread_fields;  // For the caller to judge.
};

// `given` has a `prompt` or `messages`, and its settings replace those in
// `defaults`. Null means absent. Only types are checked here, since the server
// checks values. Errors name the field.
absl::StatusOr<OpenAiRequest> ReadOpenAiRequest(const Json& given,
                                                const v1::Sampling& defaults);

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_OPENAI_REQUEST_H_
