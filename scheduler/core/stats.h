#ifndef QUIRE_SCHEDULER_CORE_STATS_H_
#define QUIRE_SCHEDULER_CORE_STATS_H_

#include <cstdint>
#include <vector>

#include "common/client_id.h"

namespace quire::scheduler {

// Counts since the start. A sequence is one choice of a request.
struct Totals {
  int64_t steps = 0;
  int64_t prompt_tokens = 0;  // Once per request, at its first token.
  int64_t generated_tokens = 0;
  // Of `prompt_tokens`, those that came from the prefix cache.
  int64_t cached_tokens = 0;
  int64_t cache_lookups = 0;
  int64_t evicted_blocks = 0;
  int64_t preemptions = 0;
  // Computed again: after a preemption or the loss of the workers, or with
  // LongRoPE's long factors.
  int64_t recomputed_tokens = 0;
  // For sequences that had left their slot, or from an epoch that had ended.
  int64_t stale_results = 0;
  int64_t finished_sequences = 0;
  int64_t cancelled_sequences = 0;
  int64_t failed_sequences = 0;
  // Rank 0's time in steps, and between steps while work was at hand.
  double worker_busy_seconds = 0;
  double worker_idle_seconds = 0;
};

// One tenant's part of the figures of the same names.
struct TenantStats {
  TenantId tenant = 0;
  int32_t running_sequences = 0;
  int32_t waiting_sequences = 0;
  int32_t active_blocks = 0;
  int32_t pinned_blocks = 0;
  int32_t sessions = 0;
  int64_t prompt_tokens = 0;
  int64_t cached_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t preemptions = 0;
};

struct SchedulerStats {
  int32_t running_sequences = 0;
  int32_t waiting_sequences = 0;
  // A request runs if any of its choices does.
  int32_t running_requests = 0;
  int32_t waiting_requests = 0;
  // These sum to the pool.
  int32_t free_blocks = 0;
  int32_t cached_blocks = 0;
  int32_t pinned_blocks = 0;
  int32_t active_blocks = 0;
  // The share of the active blocks' token positions that hold KV; 0 if none.
  double active_fill = 0;
  int32_t sessions = 0;
  Totals totals;
  // Every tenant that has sent a request, in the order of their first.
  std::vector<TenantStats> tenants;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_STATS_H_
