#ifndef QUIRE_SCHEDULER_CORE_POLICY_H_
#define QUIRE_SCHEDULER_CORE_POLICY_H_

#include <memory>
#include <string_view>

#include "scheduler/core/sequence.h"

namespace quire::scheduler {

// Under `priority`, a request gains one level for each wait of this length.
inline constexpr double kAgeingSeconds = 10;

// Orders the work within a share.
class Policy {
 public:
  virtual ~Policy() = default;

  // The order in which running sequences draw on their share of a step's
  // budget. It is pure, strict and total. Victims of preemption come from its
  // end.
  virtual bool RunsBefore(const Sequence& a, const Sequence& b) const = 0;

  // Whether a request's `priority` counts within its tenant. If not, requests
  // that hold as many slots are admitted in the order of their arrival.
  virtual bool HeedsPriority() const = 0;
};

// `name` must be one that `--policy` takes.
std::unique_ptr<Policy> MakePolicy(std::string_view name);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_POLICY_H_
