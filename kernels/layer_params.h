// Arguments of the operations around attention. An "activation" view has the
// back end's activation type; vectors of weights are always f32.

#ifndef QUIRE_KERNELS_LAYER_PARAMS_H_
#define QUIRE_KERNELS_LAYER_PARAMS_H_

#include <cstdint>
#include <optional>

#include "kernels/attention_params.h"
#include "kernels/views.h"

namespace quire::kernels {

// out[i] = table[ids[i] - first_id], or zeros where the table, one shard of a
// larger one, has no such row.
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

// out = in * transpose(weights) + bias, in fp32, and then rounded once.
struct MatmulParams {
  MatrixView in;                          // [tokens, inputs], activation
  const PackedMatrix* weights = nullptr;  // [outputs, inputs]
  const float* bias = nullptr;            // [outputs]; may be null
  MatrixView out;  // [tokens, outputs], activation or f32
};

// For each head, out = in * transpose(its weights). Heads divide the columns of
// a view equally. Only a head's first `inputs` are read, and only its first
// `outputs` are written.
struct HeadMatmulParams {
  MatrixView in;  // [tokens, heads * (inputs or more)], activation
  const PackedBatch* weights = nullptr;  // A matrix a head.
  MatrixView out;  // [tokens, heads * (outputs or more)], activation
};

// A step's rotary angles, for every layer that shares the frequencies:
// out[i] = scale * (cos(a) then sin(a)), with
// a = positions[i] * frequencies[sets[i]].
struct RotationsParams {
  const int32_t* positions = nullptr;  // [tokens]
  const float* frequencies = nullptr;  // [any, rotary_dim / 2]
  const int32_t* sets = nullptr;       // [tokens]; null for all 0
  float scale = 1;
  MatrixView out;  // [tokens, rotary_dim], f32
};

// For each head of q and k: an optional RMS norm, then an optional rotation of
// the half-split pairs of its first rotary_dim elements. q changes in place; k
// (left undefined) and v go into the cache, over its scales if it is FP8. The
// cache is not latent.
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
  // If not null, it gains 1 for each element beyond the range of an f16 or FP8
  // cache (kernels/kv_range.h). f16 then stores NaN: an infinite key could get
  // a weight of 0 or meet a soft cap, and give a wrong result that is finite.
  uint64_t* saturated = nullptr;
};

// RopeStore for a latent cache. It rotates the interleaved pairs of the last
// rotary_key_dim elements of k and of each head of `projected_q`, and gives the
// latent row an RMS norm. k (left undefined) goes into the cache, and the
// queries' rotated parts to the ends of the heads of `q`.
struct LatentStoreParams {
  // [tokens, q_heads * (rotary_key_dim or more)], activation
  MatrixView projected_q;
  MatrixView q;  // [tokens, q_heads * head_dim], activation
  MatrixView k;  // [tokens, head_dim], activation
  const float* latent_norm = nullptr;  // [latent_dim]
  float norm_epsilon = 0;
  MatrixView rotations;  // [tokens, rotary_key_dim]
  KvCacheView cache;
  const int64_t* cache_slots = nullptr;  // As RopeStore's.
  uint64_t* saturated = nullptr;         // Likewise.
};

enum class ActivationKind : uint8_t {
  kSilu,         // x * sigmoid(x)
  kGelu,         // x * (1 + erf(x / sqrt(2))) / 2
  kGeluTanh,     // The usual approximation of that.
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

// The operations from the end of one block of a layer into the next, which a
// back end may fuse. They run in this order, each on what the one before wrote.
// Afterwards only the residual and the last one's results are defined, and
// those may have been rounded less often on the way.
struct MatmulChainParams {
  std::optional<MatmulParams> delta;  // Writes `norm.delta`.
  AddNormParams norm;
  std::optional<MatmulParams> matmul;
  // At most one of these. Its inputs, in order, are the columns of
  // `matmul.out`.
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

// to[to_indices[i]] = from[from_indices[i]]. It moves tokens out of and into
// the slots' histories, so that a sampled token never has to visit the host.
// Null indices stand for i itself; a negative index skips that element.
struct CopyTokensParams {
  int32_t count = 0;
  const int32_t* from = nullptr;
  const int64_t* from_indices = nullptr;  // [count]
  int32_t* to = nullptr;
  const int64_t* to_indices = nullptr;  // [count]
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_LAYER_PARAMS_H_
