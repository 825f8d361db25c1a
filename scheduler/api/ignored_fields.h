#ifndef QUIRE_SCHEDULER_API_IGNORED_FIELDS_H_
#define QUIRE_SCHEDULER_API_IGNORED_FIELDS_H_

#include <span>
#include <string>
#include <unordered_set>

#include "common/mutex.h"

namespace quire::scheduler {

// Tells clients and the operator of request fields that have no effect. However
// many there are, the header and the log stay small. Thread-safe.
class IgnoredFields {
 public:
  // Logs each name that is new, and returns the value of X-Ignored-Fields.
  std::string Report(std::span<const std::string> names);

 private:
  void LogOnce(const std::string& name);

  Mutex mutex_;
  std::unordered_set<std::string> logged_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_IGNORED_FIELDS_H_
