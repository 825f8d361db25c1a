// Errors in OpenAI's shape.

#ifndef QUIRE_SCHEDULER_API_OPENAI_ERRORS_H_
#define QUIRE_SCHEDULER_API_OPENAI_ERRORS_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "scheduler/api/exchange.h"
#include "scheduler/api/openai/request_fields.h"

namespace quire::scheduler::openai {

// For errors in HTTP itself, whose `status` no absl::StatusCode stands for.
Response ErrorResponse(int status, std::string_view message);

// `param` is the top-level name in the error's field, and `code` is its reason
// (see common/error_details.h). A field in `aliases` is reported under the name
// that the client used.
Response ErrorResponse(const absl::Status& error,
                       std::span<const FieldAlias> aliases);
inline Response ErrorResponse(const absl::Status& error) {
  return ErrorResponse(error, {});
}

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_ERRORS_H_
