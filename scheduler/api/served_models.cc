#include "scheduler/api/served_models.h"

#include <algorithm>

#include "common/error_details.h"
#include "common/status.h"
#include "fmt/format.h"

namespace quire::scheduler {

ServedModels::ServedModels(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (std::ranges::count(names_, name) == 0) names_.push_back(name);
  }
}

absl::StatusOr<std::string> ServedModels::Resolve(
    std::string_view asked) const {
  if (asked.empty()) return first();
  if (std::ranges::count(names_, asked) > 0) return std::string(asked);
  constexpr size_t kMaxNameBytes = 200;
  const absl::Status error =
      NotFound("model '{}' does not exist: this server has '{}'",
               asked.substr(0, kMaxNameBytes), fmt::join(names_, "', '"));
  return WithReason(WithField(error, "model"), reason::kModelNotFound);
}

}  // namespace quire::scheduler
