// A plain line is a body without OpenAI's envelope, and its row is a flat
// object. Both have one shape, whether the line is sent as a chat or as a text.

#ifndef QUIRE_CLI_BATCH_PLAIN_ROWS_H_
#define QUIRE_CLI_BATCH_PLAIN_ROWS_H_

#include <string>

#include "absl/status/status.h"
#include "common/json/tree.h"
#include "quire/v1/inference.pb.h"

namespace quire::cli {

// Refuses a line whose answer a plain row could not hold. The server checks
// everything else.
absl::Status CheckPlainLine(const Json& line);

// Returns null if the line has messages or token ids instead.
const std::string* PromptTextOf(const Json& line);

// A plain line may ask for logprobs with a count, as a text does, or with a
// switch and `top_logprobs`, as a chat does. Writes what the route takes.
void FitLogprobsToRoute(Json& body);

// Limits the answer as `quire generate` does, unless `defaults` has a limit,
// but never to fewer tokens than the line demands.
void SetDefaultLength(const Json& body, Json& defaults);

// Adds the fields of a successful reply to a row.
void AddPlainAnswer(const v1::CallRouteResponse& reply, Json& row);

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_PLAIN_ROWS_H_
