#ifndef QUIRE_SCHEDULER_API_DIALECT_CLIENT_PATHS_H_
#define QUIRE_SCHEDULER_API_DIALECT_CLIENT_PATHS_H_

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace quire::scheduler::dialect {

// Remembers where each part of a chat came from, so that an error about the
// chat can cite what the client sent.
class ClientPaths {
 public:
  // A later entry outranks an earlier one, so add a path before those in it.
  void Add(std::string served, std::string given);

  absl::Status Cite(const absl::Status& error) const;

  size_t bytes() const { return bytes_; }

 private:
  std::vector<std::pair<std::string, std::string>> entries_;
  size_t bytes_ = 0;
};

}  // namespace quire::scheduler::dialect

#endif  // QUIRE_SCHEDULER_API_DIALECT_CLIENT_PATHS_H_
