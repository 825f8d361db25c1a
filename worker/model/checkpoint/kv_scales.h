// The scales that a checkpoint may carry for an FP8 KV cache.

#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_KV_SCALES_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_KV_SCALES_H_

#include <set>
#include <string>

#include "absl/status/statusor.h"
#include "worker/model/checkpoint/safetensors.h"
#include "worker/model/model_config.h"
#include "worker/model/weights.h"

namespace quire::worker {

// The names of the KV scales in `tensors`.
std::set<std::string> KvScaleTensors(const ModelConfig& config,
                                     const TensorMap& tensors);

// Sets each layer's scales that the checkpoint has, and returns how many layers
// have any. Call this only for an FP8 cache.
absl::StatusOr<int> LoadKvScales(const ModelConfig& config,
                                 const TensorMap& tensors, Weights& weights);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_KV_SCALES_H_
