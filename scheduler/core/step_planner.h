#ifndef QUIRE_SCHEDULER_CORE_STEP_PLANNER_H_
#define QUIRE_SCHEDULER_CORE_STEP_PLANNER_H_

#include <cstddef>
#include <cstdint>
#include <optional>

#include "common/step/plan.h"
#include "scheduler/core/admission_estimate.h"
#include "scheduler/core/block_tables.h"
#include "scheduler/core/config.h"
#include "scheduler/core/sequence_queues.h"
#include "scheduler/core/sessions.h"
#include "scheduler/core/stats.h"

namespace quire::scheduler {

// Divides one step's token budget: first among the running sequences, then
// among those that it admits, and what is left among drafts. Each step has a
// new planner.
class StepPlanner {
 public:
  // What the planner reads and changes.
  struct State {
    const SchedulerConfig& config;
    SequenceQueues& queues;
    BlockTables& blocks;
    Sessions& sessions;
    Totals& totals;
    Tenants& tenants;
    double now;
    bool steps_in_flight;
  };

  explicit StepPlanner(const State& state)
      : state_(state), budget_(state.config.limits.max_batch_tokens) {}

  // The plan has no chunks if nothing can advance.
  StepPlan Plan() &&;

 private:
  // Returns whether there were blocks for every running sequence.
  bool PlanRunning();
  void PlanAdmissions();
  void PlanSuspect();
  void ExtendLongPrefill();
  void PlanDrafts();

  // Returns the available blocks, less the running sequences' margins.
  int64_t SpareBlocks() const;
  // Looks a waiting sequence up in the prefix cache, and renews its estimate.
  CacheHit LookUp(Sequence* sequence);
  AdmissionEstimate::Leader LeaderOf(const Sequence& sequence,
                                     const CacheHit& hit) const;
  bool TrailsLeader(const AdmissionEstimate& estimate) const;

  // Returns how many of its `remaining` tokens the next sequence may compute.
  int32_t Allowance(int32_t remaining) const;
  // Returns how many of `wanted` tokens `sequence` has blocks for, after
  // preempting, if allowed, sequences that are behind it in the order.
  int32_t MakeRoom(const Sequence& sequence, int32_t wanted, bool may_preempt);
  int32_t WithMargin(const Sequence& sequence, int32_t length) const;
  void Admit(Sequence* sequence, const CacheHit& hit, int32_t wanted);
  void AddChunk(Sequence* sequence, int32_t num_tokens);
  void Extend(Chunk* chunk, int32_t num_tokens);

  const State state_;
  StepPlan plan_;
  int32_t budget_;
  // A prefill is long if it needs more than a whole step. It takes half the
  // budget, and leaves the rest to sequences at most half as far from their
  // next token. The first long prefill gets back whatever those do not use.
  std::optional<size_t> first_long_chunk_;
  std::optional<int32_t> longest_allowed_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_STEP_PLANNER_H_
