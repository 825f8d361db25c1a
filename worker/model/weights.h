#ifndef QUIRE_WORKER_MODEL_WEIGHTS_H_
#define QUIRE_WORKER_MODEL_WEIGHTS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "worker/model/checkpoint/checkpoint.h"
#include "worker/model/model_config.h"
#include "worker/model/shard_plan.h"

namespace quire::worker {

class WeightsHasher;

// Vectors are f32, and null where the model has none.

struct Linear {
  kernels::MatmulParams Of(const kernels::MatrixView& in,
                           const kernels::MatrixView& out) const {
    return {.in = in, .weights = &matrix, .bias = bias, .out = out};
  }

  kernels::PackedMatrix matrix;
  const float* bias = nullptr;
};

struct Norm {
  const float* weight = nullptr;
  const float* bias = nullptr;
};

// Keys and values are never expanded. Each head's query is carried into the
// latent space instead, and its result out of it.
struct LatentWeights {
  Linear query_down;  // Only with a low-rank query, as are the next two.
  Norm query_norm;
  Linear query_up;
  Norm norm;
  kernels::PackedBatch into;    // [latent, key_dim] per head
  kernels::PackedBatch out_of;  // [value_dim, latent] per head
};

struct ExpertWeights {
  kernels::PackedMatrix router;
  kernels::PackedBatch gate_up;
  kernels::PackedBatch down;
};

struct LayerWeights {
  Norm attention_norm;
  // The outputs are q, then k, then v. With latent attention they are k, and
  // then q unless the query is low-rank.
  Linear qkv;
  LatentWeights latent;
  Norm q_norm;
  Norm k_norm;
  Linear attention_out;
  Norm attention_out_norm;
  Norm mlp_norm;
  Linear mlp_in;  // Outputs the gate, if any, then the up projection.
  Linear mlp_out;
  ExpertWeights experts;  // Replaces mlp_in and mlp_out in an MoE layer.
  Norm mlp_out_norm;
  // The scales of the layer's FP8 KV cache: see checkpoint/kv_scales.h.
  float k_scale = 1;
  float v_scale = 1;
};

// One rank's weights, in the memory of a back end that must outlive them.
struct Weights {
  kernels::PackedMatrix embedding;
  kernels::PackedMatrix position_embedding;  // May have no data.
  kernels::PackedMatrix untied_head;         // May have no data.
  std::vector<LayerWeights> layers;
  Norm final_norm;
  // The embedding's scale. The residual stream is stored divided by it, which
  // saves multiplying the embeddings. The norms whose outputs are added to the
  // stream have their weights divided by it too. An RMS norm of the stream is
  // unchanged if its epsilon is divided by the scale's square.
  float residual_unit = 1;

  kernels::Buffer vectors;  // Owns every vector.
  int64_t bytes = 0;

  const kernels::PackedMatrix& head() const {
    return untied_head.data ? untied_head : embedding;
  }
};

// Accounts for every tensor by name and shape, checks that the shard fits in
// `available_bytes`, and only then reads it. The checkpoint's pages are dropped
// as they are packed, so the two copies are never resident together.
// `product_dtype` is --dtype, to which the embedding's scale is rounded.
// `quantized` says that `backend` keeps about a byte of each weight.
// `hasher`, if any, is given each tensor that is read.
absl::StatusOr<Weights> LoadWeights(
    const ModelConfig& config, const Shard& shard, const Checkpoint& checkpoint,
    int64_t available_bytes, kernels::Backend& backend,
    kernels::DType product_dtype, bool quantized = false,
    WeightsHasher* hasher = nullptr);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_WEIGHTS_H_
