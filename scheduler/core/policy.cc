#include "scheduler/core/policy.h"

#include "common/status.h"

namespace quire::scheduler {
namespace {

// The oldest first, within decodes and within unfinished prefills.
class ArrivalPolicy final : public Policy {
 public:
  explicit ArrivalPolicy(bool prefills_first)
      : prefills_first_(prefills_first) {}

  bool RunsBefore(const Sequence& a, const Sequence& b) const override {
    if (a.prefilling() == b.prefilling()) return a.arrival() < b.arrival();
    return a.prefilling() == prefills_first_;
  }

  bool HeedsPriority() const override { return false; }

 private:
  bool prefills_first_;
};

class PriorityPolicy final : public Policy {
 public:
  bool RunsBefore(const Sequence& a, const Sequence& b) const override {
    if (Due(a) != Due(b)) return Due(a) < Due(b);
    return a.arrival() < b.arrival();
  }

  bool HeedsPriority() const override { return true; }

 private:
  // All requests age at one rate, so the order never changes, and needs no
  // clock.
  static double Due(const Sequence& sequence) {
    return sequence.arrival_time() +
           kAgeingSeconds * sequence.request().priority;
  }
};

}  // namespace

std::unique_ptr<Policy> MakePolicy(std::string_view name) {
  if (name == "priority") return std::make_unique<PriorityPolicy>();
  QUIRE_CHECK(name == "fifo" || name == "prefill_first");
  return std::make_unique<ArrivalPolicy>(name == "prefill_first");
}

}  // namespace quire::scheduler
