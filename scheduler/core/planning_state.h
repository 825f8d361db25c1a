#ifndef QUIRE_SCHEDULER_CORE_PLANNING_STATE_H_
#define QUIRE_SCHEDULER_CORE_PLANNING_STATE_H_

#include <algorithm>
#include <cstdint>

#include "scheduler/core/block_tables.h"
#include "scheduler/core/config.h"
#include "scheduler/core/sequence_queues.h"
#include "scheduler/core/sessions.h"
#include "scheduler/core/stats.h"

namespace quire::scheduler {

// What planning a step reads and changes.
struct PlanningState {
  // Returns `length` with the admission margin.
  int32_t WithMargin(const Sequence& sequence, int32_t length) const {
    // The last token is never computed, so it needs no KV.
    return length + std::min(config.admission_margin,
                             sequence.max_length() - 1 - length);
  }

  // Returns the blocks that a running sequence has yet to take, for its known
  // tokens and its margin.
  int64_t Reserved(const Sequence& sequence) const {
    return blocks.Demand(
        sequence, WithMargin(sequence, sequence.progress().known().upper));
  }

  // Whether the step being planned has a chunk of the sequence.
  bool InPlan(const Sequence& sequence) const {
    return sequence.standing().planned_in() == queues.step();
  }

  // Takes blocks from those who are not using them: paused sequences, and then
  // sessions. Returns false if they have none.
  bool ReclaimIdleBlocks() const {
    return queues.PreemptPaused() || sessions.UnpinOldest();
  }

  const SchedulerConfig& config;
  SequenceQueues& queues;
  BlockTables& blocks;
  Sessions& sessions;
  Totals& totals;
  double now;
  bool steps_in_flight;
  // A request that must run alone, if any.
  const Share* suspect;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_PLANNING_STATE_H_
