// Errors in Anthropic's shape.

#ifndef QUIRE_SCHEDULER_API_ANTHROPIC_ERRORS_H_
#define QUIRE_SCHEDULER_API_ANTHROPIC_ERRORS_H_

#include <string_view>

#include "absl/status/status.h"
#include "scheduler/api/exchange.h"

namespace quire::scheduler::anthropic {

Response ErrorResponse(const absl::Status& error);
// For errors in HTTP itself, whose `status` no absl::StatusCode stands for.
Response ErrorResponse(int status, std::string_view message);

}  // namespace quire::scheduler::anthropic

#endif  // QUIRE_SCHEDULER_API_ANTHROPIC_ERRORS_H_
