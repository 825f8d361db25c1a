// Rank 0's guides, one for each slot whose sequence has a constraint.
//
// A step computes its ordinary masks itself, on several threads. Slow work goes
// to a background thread: compiling, replaying an output, and the masks of a
// request, or of a step, that has overdrawn its credit. A step waits only
// briefly for that, and then reports the mask as late. The guide is parked, and
// the sequence finds it finished when it starts again.

#ifndef QUIRE_WORKER_RUNTIME_MASKS_MASK_TABLE_H_
#define QUIRE_WORKER_RUNTIME_MASKS_MASK_TABLE_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <future>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "absl/status/status.h"
#include "common/step/plan.h"
#include "kernels/cpu/thread_pool.h"
#include "worker/runtime/masks/grammar_host.h"
#include "worker/runtime/masks/guide.h"
#include "worker/runtime/masks/mask_credit.h"
#include "worker/runtime/slot_table.h"

namespace quire::worker {

struct MaskOptions {
  GrammarHost* host = nullptr;  // Without one, constraints are refused.
  // The credit of a request, for the first masks, which build a grammar's
  // lexer; and that of a step, since many requests may spend theirs at once.
  std::chrono::milliseconds request_credit{50};
  std::chrono::milliseconds step_credit{200};
  // How long a step waits for background work, if that holds up other
  // sequences, and if it does not.
  std::chrono::milliseconds patience{5};
  std::chrono::milliseconds patience_alone{50};
};

// Only the step thread uses it.
class MaskTable {
  struct Seat;

 public:
  // The draws of one step that have a mask, in the order of their chunks.
  class Draws {
   public:
    int64_t size() const { return std::ssize(draws_); }

   private:
    friend class MaskTable;

    struct Draw {
      SlotId slot = 0;
      std::shared_ptr<Seat> seat;  // Null if an earlier draw came to nothing.
      bool late = false;
      absl::Status error;
    };

    std::vector<Draw> draws_;
    int64_t num_chunks_ = 0;  // With or without a mask.
  };

  // `pool` is the back end's, or null. It and `slots` must outlive the table.
  MaskTable(const MaskOptions& options, const SlotTable& slots,
            kernels::ThreadPool* pool);

  // Seats the plan's sequences and lists its draws. The SlotTable must have
  // begun the plan, and the step before must have been filled.
  absl::Status Begin(const StepPlan& plan, Draws& draws);

  // Writes a mask for each draw. The step before must have been finished.
  void Fill(Draws& draws, uint32_t* masks);

  // Takes the tokens that were drawn, and replaces the result of each draw that
  // had no true mask.
  void Finish(Draws& draws, std::span<SlotResult> results);

  // Whether a mask that Finish reported as late has yet to be taken here.
  bool owes_masks() const { return !owed_.empty(); }
  std::vector<ConstrainedChoice> TakeReady();

 private:
  struct Request {
    std::shared_ptr<const Rules> rules;
    std::shared_ptr<MaskCredit> credit;
  };

  struct OwedMask {
    ConstrainedChoice choice;
    std::shared_future<void> job;
  };

  void EndRequests(std::span<const ConstraintId> ended);
  absl::Status AddRequest(const NewConstraint& added);
  MaskCredit NewStepCredit() const;
  absl::Status Start(const SlotStart& start, MaskCredit& step);
  // Returns null unless the choice has a parked guide with this very output.
  std::shared_ptr<Seat> Unpark(const ConstrainedChoice& choice,
                               std::span<const TokenId> output);
  void Park(std::shared_ptr<Seat> seat);
  void UpdateInBackground(const std::shared_ptr<Seat>& seat);
  void AwaitBackground(const Draws& draws) const;

  const MaskOptions options_;
  const SlotTable& slots_;
  kernels::ThreadPool* const pool_;
  std::unordered_map<ConstraintId, Request> requests_;
  std::vector<std::shared_ptr<Seat>> seats_;  // By slot.
  std::deque<std::shared_ptr<Seat>> parked_;  // The oldest first.
  std::vector<OwedMask> owed_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_MASKS_MASK_TABLE_H_
