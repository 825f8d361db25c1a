#ifndef QUIRE_SCHEDULER_CORE_ADMISSION_H_
#define QUIRE_SCHEDULER_CORE_ADMISSION_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/step/plan.h"
#include "scheduler/core/admission_estimate.h"
#include "scheduler/core/claims.h"
#include "scheduler/core/overtaking.h"
#include "scheduler/core/planning_state.h"
#include "scheduler/core/token_budget.h"

namespace quire::scheduler {

// One pass over the head of the queue, which finds the waiting sequences that
// start in a step and makes room for them. The caller gives each a chunk before
// it asks for the next, and changes nothing else meanwhile.
class Admission {
 public:
  // What the running sequences will do with the step's budget.
  enum class Load { kLeaveSome, kUseAll, kDivideAll };

  // The arguments must outlive it.
  Admission(const PlanningState* state, Claims* claims,
            std::vector<SlotStart>* starts)
      : state_(*state),
        claims_(*claims),
        starts_(*starts),
        overtaking_(state) {}

  // Starts the next sequence that fits in what the running ones have left.
  // Returns null if there is none.
  Sequence* AdmitNext(const TokenBudget& budget);

  // Starts a sequence that is short of its share, at the expense of those that
  // are over theirs, which have no chunks yet. Returns null if there is none.
  Sequence* AdmitByClaim(Load load);

 private:
  Sequence* NextCandidate();
  void PutChoicesFirst();
  void ListClaimants();
  bool TryClaim(Sequence* sequence, Load load);
  bool CanClaimBlocks(Sequence* sequence, const Sequence* slot_victim);

  // These return false if the sequence must wait for another to compute a part
  // of its prompt. Estimate looks in the prefix cache only if it has to.
  bool Estimate(Sequence* sequence);
  bool LookUp(Sequence* sequence);
  const Sequence* WriterOf(const PrefixTree::Node* node) const;
  AdmissionEstimate::Leader LeaderOf(const Sequence& sequence,
                                     const Sequence& writer) const;
  bool TrailsLeader(const AdmissionEstimate& estimate) const;

  // Returns the available blocks, less what running sequences have reserved.
  int64_t SpareBlocks();
  // Returns the blocks that it lacks, even with those that are idle.
  double Shortfall(const Sequence& sequence);
  Overtaking::Permit PermitFor(const Sequence& sequence);
  bool MayPass(const Sequence& sequence) {
    return PermitFor(sequence) != Overtaking::Permit::kNone;
  }

  // Frees a slot and blocks until the sequence fits, and starts it. Returns
  // whether it did.
  bool Admit(Sequence* sequence, bool by_claim);
  bool Fits(const Sequence& sequence);
  bool FreeMore(const Sequence& sequence, bool by_claim);

  const PlanningState& state_;
  Claims& claims_;
  std::vector<SlotStart>& starts_;
  Overtaking overtaking_;

  // Last to first.
  std::vector<Sequence*> candidates_;
  std::vector<const Share*> passed_over_;
  // Slots that are kept for sequences that were passed over.
  int32_t kept_slots_ = 0;
  bool list_again_ = true;
  std::optional<int64_t> spare_blocks_;
  std::optional<double> paused_blocks_;
  // Whose hit `hit_` is, while it is valid.
  const Sequence* looked_up_ = nullptr;
  CacheHit hit_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_ADMISSION_H_
