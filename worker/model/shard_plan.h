#ifndef QUIRE_WORKER_MODEL_SHARD_PLAN_H_
#define QUIRE_WORKER_MODEL_SHARD_PLAN_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "worker/model/model_config.h"

namespace quire::worker {

struct Range {
  int32_t first = 0;
  int32_t count = 0;

  Range Times(int32_t unit) const { return {first * unit, count * unit}; }
  bool operator==(const Range&) const = default;
};

// One rank's share of a model. No range is empty.
struct Shard {
  int32_t rank = 0;
  int32_t num_ranks = 1;
  Range q_heads;   // A multiple of `kv_heads.count`.
  Range kv_heads;  // Other ranks may hold copies.
  Range mlp;
  Range expert_columns;  // The same columns of every expert, if any.
  // Starts at rank * padded_vocab. Only the last rank's can be shorter than
  // that, so gathered logits are in order, with all the padding after them.
  Range vocab;
  int32_t padded_vocab = 0;
};

// Works for any number of ranks up to the number of query heads.
absl::StatusOr<Shard> PlanShard(const ModelConfig& config, int32_t rank,
                                int32_t num_ranks);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_SHARD_PLAN_H_
