// Matches the weight table with a checkpoint's tensors.

#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_STORED_WEIGHTS_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_STORED_WEIGHTS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "worker/model/checkpoint/weight_table.h"

namespace quire::worker {

// Lists every weight, the largest first, under the names that this checkpoint
// has for them. Fails if a tensor is missing or has the wrong shape. A leftover
// tensor is an error if the output depends on it; otherwise rank 0 logs it. The
// destinations are in `weights`, whose `residual_unit` must be set.
absl::StatusOr<std::vector<WeightSource>> FindStoredWeights(
    const ModelConfig& config, const Shard& shard, const TensorMap& tensors,
    Weights& weights);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_STORED_WEIGHTS_H_
