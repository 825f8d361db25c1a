// Errors in OpenAI's shape.

#ifndef QUIRE_SCHEDULER_API_OPENAI_ERRORS_H_
#define QUIRE_SCHEDULER_API_OPENAI_ERRORS_H_

#include <string_view>

#include "absl/status/status.h"
#include "scheduler/api/exchange.h"

namespace quire::scheduler::openai {

// For errors in HTTP itself, whose `status` no absl::StatusCode stands for.
Response ErrorResponse(int status, std::string_view message);

// `param` is the top-level name in the error's field, and `code` is its reason
// (see common/error_details.h).
Response ErrorResponse(const absl::Status& error);

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_ERRORS_H_
