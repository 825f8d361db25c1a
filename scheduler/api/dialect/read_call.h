#ifndef QUIRE_SCHEDULER_API_DIALECT_READ_CALL_H_
#define QUIRE_SCHEDULER_API_DIALECT_READ_CALL_H_

#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "scheduler/api/dialect/body_fields.h"
#include "scheduler/api/request_path.h"
#include "scheduler/api/router.h"

namespace quire::scheduler::dialect {

// Parses the call's body, gives it to `read`, and reports its ignored fields.
// Returns its aliases, for later errors to cite. If `read` leaves an error in
// the body, answers the call with it and returns nothing.
//
// Both the text and its tree are freed, with their leases: RequestPath leases
// the input that it is given.
std::optional<std::vector<FieldAlias>> ReadCall(
    RequestPath& path, RouteCall& call, Route::Kind kind,
    Response (*error_response)(const absl::Status&),
    absl::FunctionRef<void(BodyFields&)> read);

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_READ_CALL_H_
