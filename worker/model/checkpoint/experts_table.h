// The part of the weight table that is a mixture of experts.

#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_EXPERTS_TABLE_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_EXPERTS_TABLE_H_

#include <string>
#include <vector>

#include "worker/model/checkpoint/safetensors.h"
#include "worker/model/checkpoint/weight_table.h"

namespace quire::worker {

// Lists the expert weights of the layer whose tensor names begin with `scope`.
// `tensors` shows whether each expert has its own tensors, as in published
// checkpoints, or all are fused into two, as in transformers 5.
std::vector<WeightSource> ListExpertWeights(const ModelConfig& config,
                                            const Shard& shard,
                                            const std::string& scope,
                                            const TensorMap& tensors,
                                            ExpertWeights& weights);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_EXPERTS_TABLE_H_
