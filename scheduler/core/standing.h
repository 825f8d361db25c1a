#ifndef QUIRE_SCHEDULER_CORE_STANDING_H_
#define QUIRE_SCHEDULER_CORE_STANDING_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "common/step/limits.h"

namespace quire::scheduler {

// How a sequence has fared against the others, so that it cannot starve. Times
// are SequenceQueues' counts of steps and of admissions.
class Standing {
 public:
  void NoteAdmission(int64_t admission, int64_t step) {
    admission_ = admission;
    lender_.reset();
    blocked_since_.reset();
    next_claim_ = 0;
    if (preempted_in_) Owe(step - *preempted_in_);
    preempted_in_.reset();
  }

  void NotePreemption(int64_t step) {
    preempted_in_ = step;
    // The results of the steps in flight are lost at the next preemption.
    chunks_to_gain_ = kMaxStepsInFlight + 1;
  }

  void NoteChunk(int64_t step, bool recomputes) {
    planned_in_ = step;
    if (recomputes) {
      Owe(1);
    } else {
      Owe(-1);
      chunks_to_gain_ = std::max(chunks_to_gain_ - 1, 0);
    }
  }

  // Returns the count of admissions when the pool first lacked room for it.
  int64_t NoteBlocked(int64_t num_admissions) {
    if (!blocked_since_) blocked_since_ = num_admissions;
    return *blocked_since_;
  }

  // Call this after NoteAdmission, if it starts on loan (see overtaking.h).
  // `lender` is the arrival of the sequence that may take its blocks back.
  void NoteLoan(uint64_t lender) { lender_ = lender; }
  std::optional<uint64_t> lender() const { return lender_; }

  // A claim on blocks that has failed is not tried again before this step.
  void PutOffClaim(int64_t step) { next_claim_ = step; }
  int64_t next_claim() const { return next_claim_; }

  int64_t admission() const { return admission_; }
  int64_t planned_in() const { return planned_in_; }
  // Whether it has lost far more steps to preemption than it has since run.
  bool overdue() const { return steps_owed_ > kStepsToOverdue; }
  // Whether it is overdue, or has gained nothing since it was last preempted.
  bool owed_a_turn() const { return overdue() || chunks_to_gain_ > 0; }

 private:
  static constexpr int64_t kStepsToOverdue = 256;

  // The cap keeps one long wait from earning it as long a turn.
  void Owe(int64_t steps) {
    steps_owed_ =
        std::clamp<int64_t>(steps_owed_ + steps, 0, 2 * kStepsToOverdue);
  }

  int64_t admission_ = 0;
  int64_t planned_in_ = -1;
  std::optional<uint64_t> lender_;
  std::optional<int64_t> blocked_since_;
  int64_t next_claim_ = 0;
  std::optional<int64_t> preempted_in_;
  int64_t steps_owed_ = 0;
  int32_t chunks_to_gain_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_STANDING_H_
