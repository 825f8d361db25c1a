#include "scheduler/api/dialect/client_paths.h"

#include "common/error_details.h"
#include "scheduler/api/dialect/errors.h"

namespace quire::scheduler::dialect {

void ClientPaths::Add(std::string served, std::string given) {
  bytes_ += 2 * sizeof(entries_.front()) + served.size() + given.size();
  entries_.emplace_back(std::move(served), std::move(given));
}

absl::Status ClientPaths::Cite(const absl::Status& error) const {
  const std::string field = FieldOf(error);
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    if (IsWithin(field, entry->first)) {
      return RenameField(error, entry->first, entry->second);
    }
  }
  return error;
}

}  // namespace quire::scheduler::dialect
