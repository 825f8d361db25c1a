// Matches the weight table with a checkpoint's tensors.

#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_STORED_WEIGHTS_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_STORED_WEIGHTS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "worker/model/checkpoint/weight_table.h"

namespace quire::worker {

// Lists every weight, the largest first, under the names that this checkpoint
// has for them. Each tensor is there with the right shape. One that is left
// over is an error if the answers depend on it, and else rank 0 logs it. The
// destinations are in `weights`, whose `residual_unit` has been set.
absl::StatusOr<std::vector<WeightSource>> FindStoredWeights(
    const ModelConfig& config, const Shard& shard, const TensorMap& tensors,
    Weights& weights);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_STORED_WEIGHTS_H_
