// Which part of which stored tensor becomes which of a rank's weights.

#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_WEIGHT_TABLE_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_WEIGHT_TABLE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "worker/model/model_config.h"
#include "worker/model/shard_plan.h"
#include "worker/model/weights.h"

namespace quire::worker {

// Part of a stored tensor, seen as [outputs, inputs]. A vector has one input,
// and in a stack of matrices the outputs are numbered through the whole stack.
struct TensorSlice {
  std::string name;
  std::vector<int64_t> shape;  // The whole tensor's shape, as stored.
  bool transposed = false;
  Range outputs;
  Range inputs = {0, 1};
  bool keep_width = false;  // See kernels::HostMatrix.
};

// Slices whose outputs are stacked into one weight. With no destination,
// the tensors must exist, but this rank does not load them.
struct WeightSource {
  std::vector<TensorSlice> slices;
  // The slices' stored type, or f32 if they differ. FindStoredWeights sets it.
  kernels::DType dtype = kernels::DType::kF32;
  kernels::PackedMatrix* matrix = nullptr;
  kernels::PackedBatch* batch = nullptr;
  int32_t batch_count = 0;  // The slices divide evenly into this many matrices.
  const float** vector = nullptr;
  // A vector's elements become (stored + offset) / divisor.
  float offset = 0;
  float divisor = 1;
};

// Both functions list weights with destinations in `weights`, whose `layers`
// must be sized and whose `residual_unit` must be set.

// Lists the weights outside the layers, the embedding first.
std::vector<WeightSource> ListOuterWeights(const ModelConfig& config,
                                           const Shard& shard,
                                           Weights& weights);

// Lists one layer's weights. `tensors` is used only to see how experts are
// stored.
std::vector<WeightSource> ListLayerWeights(const ModelConfig& config,
                                           const Shard& shard, size_t layer,
                                           const TensorMap& tensors,
                                           Weights& weights);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_WEIGHT_TABLE_H_
