#ifndef QUIRE_SCHEDULER_CORE_STEP_PLANNER_H_
#define QUIRE_SCHEDULER_CORE_STEP_PLANNER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "common/step/plan.h"
#include "scheduler/core/claims.h"
#include "scheduler/core/planning_state.h"
#include "scheduler/core/token_budget.h"

namespace quire::scheduler {

// Divides one step's token budget: first a token each to the sequences that
// have a claim on what others hold, then among the running sequences, then
// among those that it admits, and what is left among drafts. Each step has a
// new planner.
class StepPlanner {
 public:
  explicit StepPlanner(const PlanningState& state)
      : state_(state),
        claims_(&state_),
        budget_(state.config.limits.max_batch_tokens, state.config.limits) {}

  // The plan has no chunks if nothing can advance.
  StepPlan Plan() &&;

 private:
  // Returns whether the suspect is alone, and so can run.
  bool IsolateSuspect();
  // Sets `active_` and `wanted_`.
  void ListActive();
  bool MayClaim() const;
  void PlanClaimsOfRunning();
  void PlanClaimsOfWaiting();
  // These return whether there were blocks for every running sequence. `grants`
  // is by slot; without it, each takes what the budget allows.
  bool PlanRunning();
  bool PlanInOrder(std::span<const int32_t> grants);
  void PlanAdmissions();
  void ExtendLongPrefill();
  void PlanDrafts();

  // Returns how many of `wanted` tokens `sequence` has blocks for, after taking
  // idle ones, and then preempting on account of those `behind` it in the
  // order.
  int32_t MakeRoom(const Sequence& sequence, int32_t wanted,
                   std::span<Sequence* const> behind = {});
  Sequence* VictimAmong(std::span<Sequence* const> behind);
  void AddFirstChunk(Sequence* sequence, int32_t wanted);
  // Adds to the sequence's chunk, if a claim has given it one.
  void AddChunk(Sequence* sequence, int32_t num_tokens);
  void Extend(Chunk* chunk, int32_t num_tokens);

  const PlanningState state_;
  Claims claims_;
  TokenBudget budget_;
  StepPlan plan_;
  // The running sequences that want tokens in this step, and how many in all.
  std::vector<Sequence*> active_;
  int64_t wanted_ = 0;
  // Blocks come back within a step from a sequence whose last token is in
  // flight, and waiting for them costs less than recomputing a victim.
  bool may_preempt_ = true;
  // The first long prefill gets back whatever shorter sequences do not use.
  std::optional<size_t> first_long_chunk_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_STEP_PLANNER_H_
