#ifndef QUIRE_TESTS_SIM_FAKE_MASKS_H_
#define QUIRE_TESTS_SIM_FAKE_MASKS_H_

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>

#include "absl/functional/function_ref.h"
#include "common/step/plan.h"
#include "gtest/gtest.h"

namespace quire::scheduler {

// Rank 0's part in one epoch's constraints. It checks that each is sent once,
// before its use, and it makes some masks late.
class FakeMasks {
 public:
  // Replaces the results of the draws for which `is_late` says so.
  void Run(const StepPlan& plan, StepResult& result,
           absl::FunctionRef<bool()> is_late) {
    for (const ConstraintId id : plan.ended_constraints) {
      EXPECT_EQ(known_.erase(id), 1);
    }
    for (const NewConstraint& added : plan.new_constraints) {
      EXPECT_TRUE(added.constraint != nullptr &&
                  known_.insert(added.id).second);
    }
    for (const SlotStart& start : plan.starts) {
      seats_.erase(start.slot);
      if (!start.constraint) continue;
      EXPECT_TRUE(known_.contains(*start.constraint));
      seats_[start.slot] = {
          {*start.constraint, start.sampling.knobs.choice_index}};
    }
    for (SlotResult& drawn : result.slots) {
      const auto found = seats_.find(drawn.slot);
      if (found == seats_.end() || drawn.tokens.empty()) continue;
      Seat& seat = found->second;
      if (seat.given_up) {
        drawn = {.slot = drawn.slot,
                 .generation = drawn.generation,
                 .error = "the sequence has no mask"};
      } else if (is_late()) {
        drawn = {.slot = drawn.slot,
                 .generation = drawn.generation,
                 .mask_is_late = true};
        seat.given_up = true;
        owed_.push_back({seat.choice, plan.step});
      }
    }
  }

  // The oldest late mask, if its result is among the first `num_committed`.
  std::optional<ConstrainedChoice> TakeReady(uint64_t num_committed) {
    if (owed_.empty() || owed_.front().step >= num_committed) {
      return std::nullopt;
    }
    const ConstrainedChoice ready = owed_.front().choice;
    owed_.pop_front();
    return ready;
  }

  bool Owes(ConstraintId id) const {
    return std::ranges::any_of(
        owed_, [id](const Owed& owed) { return owed.choice.id == id; });
  }

  // The constraints that rank 0 would still hold.
  const std::set<ConstraintId>& known() const { return known_; }

 private:
  struct Seat {
    ConstrainedChoice choice;
    bool given_up = false;
  };
  struct Owed {
    ConstrainedChoice choice;
    uint64_t step = 0;
  };

  std::set<ConstraintId> known_;
  std::map<SlotId, Seat> seats_;
  std::deque<Owed> owed_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SIM_FAKE_MASKS_H_
