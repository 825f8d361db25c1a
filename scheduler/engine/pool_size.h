// From what the ranks report to one KV pool that fits them all.

#ifndef QUIRE_SCHEDULER_ENGINE_POOL_SIZE_H_
#define QUIRE_SCHEDULER_ENGINE_POOL_SIZE_H_

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/flags/service_flags.h"
#include "common/step/limits.h"
#include "quire/worker_protocol/worker.pb.h"

namespace quire::scheduler {

// What a rank says of itself once it has loaded.
using RankReport = worker_protocol::Loaded;

// Returns an error if a size that must be positive is not. The other functions
// here take only reports that have passed.
absl::Status CheckReport(const RankReport& report);

// Returns an error unless `rank` agrees with `other`, and has memory for
// `num_blocks`.
absl::Status CheckFit(int rank, const RankReport& report,
                      const RankReport& other, int64_t num_blocks);

// The pool has `num_blocks`, else what `kv_memory` holds on every rank, else
// what every rank's default holds. An error names the flag to change.
absl::StatusOr<StepLimits> ChooseLimits(const SchedulerFlags& flags,
                                        std::span<const RankReport> reports);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_POOL_SIZE_H_
