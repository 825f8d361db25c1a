#ifndef QUIRE_SCHEDULER_API_SERVED_MODELS_H_
#define QUIRE_SCHEDULER_API_SERVED_MODELS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quire::scheduler {

// The names by which clients know the server's one model.
class ServedModels {
 public:
  ServedModels() = default;
  // A name that is given twice counts once.
  explicit ServedModels(const std::vector<std::string>& names);

  const std::vector<std::string>& names() const { return names_; }
  // The name in metrics and in the status.
  std::string first() const { return names_.empty() ? "" : names_.front(); }

  // Returns the name that a reply carries when the request's `model` is
  // `asked`, which may be empty. A name that is not served is NotFound.
  absl::StatusOr<std::string> Resolve(std::string_view asked) const;

 private:
  std::vector<std::string> names_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_SERVED_MODELS_H_
