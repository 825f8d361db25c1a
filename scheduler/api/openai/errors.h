// Failures in OpenAI's shape.

#ifndef QUIRE_SCHEDULER_API_OPENAI_ERRORS_H_
#define QUIRE_SCHEDULER_API_OPENAI_ERRORS_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "common/request_fields.h"
#include "scheduler/api/exchange.h"

namespace quire::scheduler::openai {

Response ErrorResponse(int status, std::string_view message);

// A message about a field starts with its name, which is also given as the
// error's `param`. For one of `aliases` that is the name that the client used.
Response ErrorResponse(const absl::Status& error,
                       std::span<const FieldAlias> aliases = {});

}  // namespace quire::scheduler::openai

#endif  // QUIRE_SCHEDULER_API_OPENAI_ERRORS_H_
