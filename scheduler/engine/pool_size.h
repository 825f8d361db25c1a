// From what the ranks report to one KV pool that fits them all.

#ifndef QUIRE_SCHEDULER_ENGINE_POOL_SIZE_H_
#define QUIRE_SCHEDULER_ENGINE_POOL_SIZE_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "common/flags/service_flags.h"
#include "scheduler/core/request.h"

namespace quire::scheduler {

// What all ranks must have in common.
struct ModelShape {
  int32_t vocab_size = 0;
  int32_t max_model_len = 0;
  std::vector<int32_t> group_windows;
  std::string number_types;
  std::string device_kind;
  int32_t max_batch_tokens = 0;
  int32_t short_rope_length = kNoLongRope;

  bool operator==(const ModelShape&) const = default;
};

// What a rank says of itself once it has loaded.
struct RankReport {
  ModelShape shape;
  int64_t kv_bytes_per_block = 0;
  int64_t kv_bytes_limit = 0;
  int64_t kv_bytes_default = 0;
};

// An error if a size that must be positive is not. The other functions here
// take only reports that have passed.
absl::Status CheckReport(const RankReport& report);

// Whether `rank` can serve `shape` with a pool of `num_blocks`.
absl::Status CheckFit(int rank, const RankReport& report,
                      const ModelShape& shape, int64_t num_blocks);

// The pool has `num_blocks`, else what `kv_memory` holds on every rank, else
// what every rank's default holds. An error names the flag to change.
absl::StatusOr<Limits> ChooseLimits(const SchedulerFlags& flags,
                                    std::span<const RankReport> reports);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_POOL_SIZE_H_
