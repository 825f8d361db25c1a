#include "scheduler/api/dialect/errors.h"

#include <string>

#include "common/error_details.h"
#include "common/status.h"

namespace quire::scheduler::dialect {
namespace {

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kUnimplemented:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

}  // namespace

Response ErrorHead(int status) {
  Response head = {.status = status};
  if (status == 401) head.headers = "WWW-Authenticate: Bearer\r\n";
  if (status == 429 || status == 503) head.headers = "Retry-After: 1\r\n";
  return head;
}

Response ErrorHead(const absl::Status& error) {
  Response head = ErrorHead(HttpStatusOf(error.code()));
  head.code = error.code();
  return head;
}

bool IsWithin(std::string_view path, std::string_view outer) {
  if (!path.starts_with(outer)) return false;
  path.remove_prefix(outer.size());
  return path.empty() || path.front() == '.' || path.front() == '[';
}

absl::Status RenameField(const absl::Status& error, std::string_view served,
                         std::string_view given) {
  std::string field = FieldOf(error);
  if (!IsWithin(field, served)) return error;
  field.replace(0, served.size(), given);
  std::string message(MessageOf(error));
  // InvalidField puts the field's name first.
  if (message.starts_with(served)) message.replace(0, served.size(), given);
  return WithField(WithMessage(error, message), field);
}

absl::Status RenameField(const absl::Status& error,
                         std::span<const FieldAlias> aliases) {
  const std::string field = FieldOf(error);
  for (const FieldAlias& alias : aliases) {
    if (IsWithin(field, alias.served)) {
      return RenameField(error, alias.served, alias.given);
    }
  }
  return error;
}

}  // namespace quire::scheduler::dialect
