#ifndef QUIRE_SCHEDULER_CORE_STEP_PLANNER_H_
#define QUIRE_SCHEDULER_CORE_STEP_PLANNER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "common/step/plan.h"
#include "scheduler/core/admission_estimate.h"
#include "scheduler/core/block_tables.h"
#include "scheduler/core/config.h"
#include "scheduler/core/sequence_queues.h"
#include "scheduler/core/sessions.h"
#include "scheduler/core/stats.h"

namespace quire::scheduler {

// What the result of a chunk is checked against.
struct PlannedChunk {
  SlotId slot = 0;
  uint32_t generation = 0;
  bool samples = false;
};

struct PlannedStep {
  StepPlan plan;
  std::vector<PlannedChunk> chunks;  // One for each of the plan's.
};

// Divides one step's token budget: among those that run, then among those that
// it admits. Each step has a new one.
class StepPlanner {
 public:
  // What it reads and changes.
  struct State {
    const SchedulerConfig& config;
    SequenceQueues& queues;
    BlockTables& blocks;
    Sessions& sessions;
    Totals& totals;
    double now;
    bool steps_in_flight;
  };

  explicit StepPlanner(const State& state)
      : state_(state), budget_(state.config.max_batch_tokens) {}

  // The step has no chunks if nothing can advance.
  PlannedStep Plan() &&;

 private:
  // Returns whether blocks sufficed for all.
  bool PlanRunning();
  void PlanAdmissions();
  void PlanSuspect();

  // What is available beyond the margins of those that run.
  int64_t SpareBlocks() const;
  // Renews a waiting sequence's estimate.
  CacheHit LookUp(Sequence* sequence);
  AdmissionEstimate::Leader LeaderOf(const Sequence& sequence,
                                     const CacheHit& hit) const;
  bool TrailsLeader(const AdmissionEstimate& estimate) const;

  // How many of its `remaining` tokens the next sequence may have.
  int32_t Allowance(int32_t remaining) const;
  // How many of `wanted` tokens `sequence` can have blocks for, after
  // preempting, if it may, those that run behind it.
  int32_t MakeRoom(const Sequence& sequence, int32_t wanted, bool may_preempt);
  int32_t WithMargin(const Sequence& sequence, int32_t length) const;
  void Admit(Sequence* sequence, const CacheHit& hit, int32_t wanted);
  void AddChunk(Sequence* sequence, int32_t num_tokens);
  void Extend(size_t chunk, Sequence* sequence, int32_t num_tokens);
  void ReturnSpareBudget();
  Sequence* SequenceOf(size_t chunk) const;

  const State state_;
  PlannedStep step_;
  int32_t budget_;
  // A prefill is long if it outlasts a whole step. Such a one takes half the
  // budget, and leaves the rest to sequences at most half as far from their
  // next token. The first gets back what they do not use.
  std::optional<size_t> first_long_chunk_;
  std::optional<int32_t> longest_allowed_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_STEP_PLANNER_H_
