// Arguments of the operations around attention. An "activation" view has the
// back end's activation type; vectors of weights are always f32.

#ifndef QUIRE_KERNELS_LAYER_PARAMS_H_
#define QUIRE_KERNELS_LAYER_PARAMS_H_

#include <cstdint>
#include <optional>

#include "kernels/attention_params.h"
#include "kernels/views.h"

namespace quire::kernels {

// out[i] = table[ids[i] - first_id]. The table may be one shard of a larger
// one, so an id outside it gives a row of zeros.
struct EmbedParams {
  const PackedMatrix* table = nullptr;  // [rows, hidden]
  int32_t first_id = 0;
  const int32_t* ids = nullptr;  // [tokens]
  MatrixView out;                // [tokens, hidden], f32
};

enum class NormKind : uint8_t { kRms, kLayer };

// residual += delta; out = norm(residual) * weight + bias.
struct AddNormParams {
  MatrixView residual;  // [tokens, hidden], f32
  MatrixView delta;     // [tokens, hidden], f32; may be empty
  NormKind kind = NormKind::kRms;
  float epsilon = 0;
  const float* weight = nullptr;  // [hidden]
  const float* bias = nullptr;    // [hidden]; may be null
  MatrixView out;  // [tokens, hidden], activation or f32; may be `residual`
};

// out = in * transpose(weights) + bias, summed in fp32 and rounded once.
struct MatmulParams {
  MatrixView in;                          // [tokens, inputs], activation
  const PackedMatrix* weights = nullptr;  // [outputs, inputs]
  const float* bias = nullptr;            // [outputs]; may be null
  MatrixView out;  // [tokens, outputs], activation or f32
};

// For each head, out = in * transpose(the head's weights). The heads divide
// each view's columns equally. Of its columns, a head reads only the first
// `inputs` and writes only the first `outputs`.
struct HeadMatmulParams {
  MatrixView in;  // [tokens, heads * (inputs or more)], activation
  const PackedBatch* weights = nullptr;  // One matrix per head.
  MatrixView out;  // [tokens, heads * (outputs or more)], activation
};

// Computes RoPE's cosines and sines once per step, for all layers that have the
// same frequencies: out[i] = scale * (cos(a), followed by sin(a)), where a =
// positions[i] * frequencies[sets[i]].
struct RotationsParams {
  const int32_t* positions = nullptr;  // [tokens]
  const float* frequencies = nullptr;  // [any, rotary_dim / 2]
  const int32_t* sets = nullptr;       // [tokens]; null for all 0
  float scale = 1;
  MatrixView out;  // [tokens, rotary_dim], f32
};

// Applies to each head of q and k an optional RMS norm, and then optional RoPE
// on the half-split pairs of its first rotary_dim elements. q changes in place,
// and k is left undefined. k and v are stored in the cache, which must not be
// latent, divided by its scales if it is FP8.
struct RopeStoreParams {
  MatrixView q;                   // [tokens, q_heads * head_dim], activation
  MatrixView k;                   // [tokens, kv_heads * head_dim], activation
  MatrixView v;                   // [tokens, kv_heads * head_dim], activation
  const float* q_norm = nullptr;  // [head_dim]; may be null
  const float* k_norm = nullptr;  // [head_dim]; may be null
  float norm_epsilon = 0;
  MatrixView rotations;  // [tokens, rotary_dim]; may be empty
  KvCacheView cache;
  // [tokens]: block * block_size + offset, or -1 to store nothing.
  const int64_t* cache_slots = nullptr;
  // If not null, counts the elements beyond the range of an f16 or FP8 cache
  // (kernels/kv_range.h). f16 then stores NaN for them, since a zero weight or
  // a soft cap could turn an infinite key into a finite but wrong result.
  uint64_t* saturated = nullptr;
};

// RopeStore() for a latent cache. It applies interleaved RoPE to the last
// rotary_key_dim elements of k and of each head of `projected_q`, and an RMS
// norm to k's latent row. k is stored in the cache and left undefined. Each
// query's rotated part is written to the end of its head in `q`.
struct LatentStoreParams {
  // [tokens, q_heads * (rotary_key_dim or more)], activation
  MatrixView projected_q;
  MatrixView q;  // [tokens, q_heads * head_dim], activation
  MatrixView k;  // [tokens, head_dim], activation
  const float* latent_norm = nullptr;  // [latent_dim]
  float norm_epsilon = 0;
  MatrixView rotations;  // [tokens, rotary_key_dim]
  KvCacheView cache;
  const int64_t* cache_slots = nullptr;  // As in RopeStoreParams.
  uint64_t* saturated = nullptr;         // As in RopeStoreParams.
};

enum class ActivationKind : uint8_t {
  kSilu,         // x * sigmoid(x)
  kGelu,         // x * (1 + erf(x / sqrt(2))) / 2
  kGeluTanh,     // GELU's tanh approximation.
  kQuickGelu,    // x * sigmoid(1.702 * x)
  kRelu,         // max(x, 0)
  kReluSquared,  // max(x, 0)^2
};

// out = f(in), times `multiplier` in a gated MLP.
struct ActivationParams {
  ActivationKind kind = ActivationKind::kSilu;
  MatrixView in;          // [tokens, width], activation
  MatrixView multiplier;  // [tokens, width], activation; may be empty
  MatrixView out;         // [tokens, width], activation; may be `in`
};

// The operations from one attention or MLP block's output projection into the
// next block, which a back end may fuse. They run in this order, each on the
// output of the one before. Afterwards only the residual and the last
// operation's results are defined. Fusing may skip intermediate roundings.
struct MatmulChainParams {
  std::optional<MatmulParams> delta;  // Writes `norm.delta`.
  AddNormParams norm;
  std::optional<MatmulParams> matmul;
  // At most one of these two is set. Its inputs are consecutive column ranges
  // of `matmul.out`.
  std::optional<ActivationParams> activation;
  std::optional<RopeStoreParams> rope_store;
};

// logits = cap * tanh(logits / cap).
struct SoftCapParams {
  MatrixView logits;  // [tokens, width], f32
  float cap = 1;
};

// out[i] = in[rows[i]].
struct GatherRowsParams {
  MatrixView in;                  // [tokens, width]
  const int32_t* rows = nullptr;  // [count]
  MatrixView out;                 // [count, width], of the same type
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_LAYER_PARAMS_H_
