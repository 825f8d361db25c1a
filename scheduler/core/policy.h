#ifndef QUIRE_SCHEDULER_CORE_POLICY_H_
#define QUIRE_SCHEDULER_CORE_POLICY_H_

#include <memory>
#include <string_view>

#include "scheduler/core/sequence.h"

namespace quire::scheduler {

// Under `priority`, a request gains one level for each wait of this length.
inline constexpr double kAgeingSeconds = 10;

// Decides which sequence goes first. Both functions are pure, and strict total
// orders.
class Policy {
 public:
  virtual ~Policy() = default;

  // The order in which running sequences draw on a step's budget. Victims of
  // preemption come from its end.
  virtual bool RunsBefore(const Sequence& a, const Sequence& b) const = 0;

  // The order of admission, which must not change while both wait.
  virtual bool AdmitsBefore(const Sequence& a, const Sequence& b) const = 0;
};

// `name` must be one that `--policy` takes.
std::unique_ptr<Policy> MakePolicy(std::string_view name);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_POLICY_H_
