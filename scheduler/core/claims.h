// When one sequence may take what another has.
//
// Two sequences are compared by their *rivals*: their tenants if those differ,
// or else their connections, or else their requests. A claim stands only if the
// loser still has at least as much as the winner afterwards. So nothing is ever
// claimed back, and equals queue instead of preempting each other by turns.

#ifndef QUIRE_SCHEDULER_CORE_CLAIMS_H_
#define QUIRE_SCHEDULER_CORE_CLAIMS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "scheduler/core/planning_state.h"
#include "scheduler/core/sequence.h"
#include "scheduler/core/share.h"

namespace quire::scheduler {

// Each query takes time in proportion to the running sequences. Victims are
// never paused, nor in the step being planned. Each step has a new one.
class Claims {
 public:
  // `state` must outlive it.
  explicit Claims(const PlanningState* state) : state_(*state) {}

  // Returns false only if nobody has a claim on a slot or a block. It is cheap.
  bool AnyoneHoldsTooMuch() const;

  // Returns who should give its slot to a waiting sequence, or null.
  Sequence* SlotVictim(const Sequence& claimant);

  // Returns who should give up its blocks for a sequence that needs `demand`
  // more than it is charged for, or null.
  Sequence* BlockVictim(const Sequence& claimant, int64_t demand);

  // Like BlockVictim for a running sequence, but if all who owe it blocks are
  // in the step being planned, it returns one of those.
  Sequence* Debtor(const Sequence& claimant);

  // Returns whether its victims together would free `shortfall` blocks,
  // starting with `slot_victim` if that is not null.
  bool CanFree(const Sequence& claimant, int64_t demand, double shortfall,
               const Sequence* slot_victim);

  // Returns whether a waiting sequence with `num_tokens` to compute should
  // start, though the running ones would use the whole budget. `divided` says
  // whether that is being divided between shares.
  bool DeservesBudget(const Sequence& claimant, int32_t num_tokens,
                      bool divided);

 private:
  struct Rivals {
    const Share& own;
    const Share& other;
  };

  // Returns nothing if they are of one request, or `other` is exempt.
  static std::optional<Rivals> RivalsOf(const Sequence& claimant,
                                        const Sequence& other);

  // Brings the shares' holdings up to date. Blocks cost more to count.
  void Tally(bool with_blocks);
  Share::Holding HoldingOf(const Share& share) const;
  bool HoldsMostOfPool(const Share& share) const;
  bool MayPreempt(const Sequence& sequence) const;
  // Returns the blocks that `share` would hold less without the sequence.
  double Loss(const Sequence& sequence, const Share& share) const;
  bool OwesBlocks(const Sequence& sequence, const Sequence& claimant,
                  int64_t demand) const;
  Sequence* PickBlockVictim(const Sequence& claimant, int64_t demand) const;
  // Takes a sequence out of the tally, and returns the blocks that this frees.
  double Suppose(const Sequence& victim, const Sequence& claimant);

  // Of the running sequences that are `eligible`, returns the one whose shares
  // are the largest by `size`.
  template <typename Eligible, typename Size>
  Sequence* Pick(Eligible eligible, Size size) const;

  const PlanningState& state_;
  uint64_t tally_ = 0;
  // The admissions and preemptions that the tally has counted, if it is valid.
  std::optional<int64_t> tallied_changes_;
  bool tallied_blocks_ = false;
  // By slot: the blocks that only it holds or has reserved, and whether CanFree
  // supposes it gone.
  std::vector<int64_t> own_blocks_;
  std::vector<bool> gone_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_CLAIMS_H_
