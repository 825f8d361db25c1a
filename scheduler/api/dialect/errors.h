// What errors have in common, whichever dialect writes their bodies.

#ifndef QUIRE_SCHEDULER_API_DIALECT_ERRORS_H_
#define QUIRE_SCHEDULER_API_DIALECT_ERRORS_H_

#include <span>
#include <string_view>

#include "absl/status/status.h"
#include "scheduler/api/dialect/field_table.h"
#include "scheduler/api/exchange.h"

namespace quire::scheduler::dialect {

// These give a response without a body: the HTTP status, and the headers that
// go with it.
Response ErrorHead(int status);
Response ErrorHead(const absl::Status& error);

// Whether `path` is `outer` or lies within it. Both are paths into a request,
// such as "messages[2].content".
bool IsWithin(std::string_view path, std::string_view outer);

// If the error's field is within `served`, cites `given` in its
// place, in the message too.
absl::Status RenameField(const absl::Status& error, std::string_view served,
                         std::string_view given);
absl::Status RenameField(const absl::Status& error,
                         std::span<const FieldAlias> aliases);

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_ERRORS_H_
