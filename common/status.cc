#include "common/status.h"

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "common/error_details.h"
#include "common/log.h"

namespace quire {

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return WithMessage(status, fmt::format("{}: {}", context, MessageOf(status)));
}

absl::Status ErrnoError(std::string_view action) {
  const int error = errno;
  return ErrorMaker{absl::ErrnoToStatusCode(error)}(
      "{}: {}", action, std::generic_category().message(error));
}

void CheckFailed(const char* file, int line, const char* condition) {
  LogError("bug: {} does not hold at {}:{}", condition, file, line);
  std::abort();
}

}  // namespace quire
