// Who may start before a sequence that the pool has no room for.
//
// Those who overtake it for good are few and small, so that it cannot starve.
// Further small ones start *on loan*: they use blocks that it could not use
// yet, and are preempted once only they keep it from starting.

#ifndef QUIRE_SCHEDULER_CORE_OVERTAKING_H_
#define QUIRE_SCHEDULER_CORE_OVERTAKING_H_

#include <cstdint>
#include <optional>

#include "scheduler/core/planning_state.h"
#include "scheduler/core/sequence.h"

namespace quire::scheduler {

// Each admission pass has a new one.
class Overtaking {
 public:
  enum class Permit { kNone, kForGood, kOnLoan };

  // `state` must outlive it.
  explicit Overtaking(const PlanningState* state) : state_(*state) {}

  // Only the first sequence that is blocked in a pass counts.
  void NoteBlocked(Sequence* sequence);
  void NoteAdmission() { ahead_.reset(); }
  const Sequence* blocked() const { return blocked_; }

  // There must be a blocked sequence, which lacks `shortfall` blocks.
  Permit PermitFor(const Sequence& sequence, double shortfall);

  // Returns whether preempting its borrowers would free `shortfall` blocks.
  bool LoansCover(const Sequence& lender, double shortfall) const;
  // Returns its youngest borrower that may be preempted now, or null.
  Sequence* LastBorrower(const Sequence& lender) const;

 private:
  // The blocks of sequences that were admitted since the blocked one's wait
  // began, and the part of those that is on loan from it.
  struct Ahead {
    double blocks = 0;
    double on_loan = 0;
  };

  const Ahead& CountAhead();
  double BlocksOf(const Sequence& sequence) const;
  bool MayRecall(const Sequence& sequence, const Sequence& lender) const;

  const PlanningState& state_;
  const Sequence* blocked_ = nullptr;
  int64_t blocked_since_ = 0;  // A count of admissions.
  std::optional<Ahead> ahead_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_OVERTAKING_H_
