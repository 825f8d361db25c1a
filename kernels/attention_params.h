// The attention contract, which every back end meets. docs/internals/kernels.md
// explains it, and kernels/attention_check.h says which calls are valid.
//
// Query row i of a sequence is at position p = i + kv_len - q_len, which is
// negative where there are more queries than keys. For head h and key j:
//
//   x = scale * rotate(q) . rotate(k_scale * k_j)
//   x = soft_cap * tanh(x / soft_cap)
//   x = x - alibi_slopes[h] * (p - j)
//   j is visible if `causal`, `window_left` and `mask` all keep it
//   total = exp(sinks[h]) + sum of exp(x) over the visible keys
//   w = exp(x) / total, or with `sigmoid`, 1 / (1 + exp(-(x + sigmoid_bias)))
//   out = sum of w * v_scale * v_j over the visible keys;  lse = log(total)
//
// A feature that is off drops out. A row that sees no key gets zeros, and an
// lse of its sink, or -inf if it has none.
//
// Sums are fp32. A back end may round q, rotated q and k, and w (before it is
// divided by the total) to its product type.

#ifndef QUIRE_KERNELS_ATTENTION_PARAMS_H_
#define QUIRE_KERNELS_ATTENTION_PARAMS_H_

#include <cmath>
#include <cstdint>

#include "kernels/kv_cache.h"
#include "kernels/views.h"

namespace quire::kernels {

// A ragged batch of sequences. The queries of each are its last tokens.
//
// A sequence's live tokens run from the start of its first query's window to
// its end; a sequence with no query has none. Live tokens must be finite and
// have blocks, even where a mask hides them. No other slot of the cache affects
// a result, whatever it holds.
struct AttentionBatch {
  int32_t num_seqs = 0;
  // [num_seqs + 1]: sequence s has query rows [q_starts[s], q_starts[s + 1]).
  const int32_t* q_starts = nullptr;
  // [num_seqs], counting the queries' own tokens. A sequence of length 0 is
  // padding: its rows are neither read nor written, in any operand.
  const int32_t* kv_lens = nullptr;
  // [num_seqs, block_table_stride]. An entry with no live token may be -1.
  const int32_t* block_tables = nullptr;
  int64_t block_table_stride = 0;
  // True promises at most one query row per sequence, which saves a launch.
  bool only_decodes = false;
};

inline constexpr int32_t kNoWindow = -1;

// A custom mask: one bit per key for each row of q, shared by the row's heads.
struct AttentionMask {
  constexpr bool Keeps(int64_t row, int key) const {
    return (bits[row * stride + key / 8] >> (key % 8) & 1) != 0;
  }

  // Null keeps every key. The bits need no alignment. Only a row's first
  // ceil(kv_len / 8) bytes are read, and bits from kv_len on are ignored.
  const uint8_t* bits = nullptr;
  int64_t stride = 0;  // In bytes.
};

// Says which two of a head's `dim` elements RoPE rotates together as pair i.
enum class RopePairs : uint8_t {
  kNone,         // No rotation.
  kHalfSplit,    // i and i + dim / 2.
  kInterleaved,  // 2i and 2i + 1.
};

// RoPE inside the attention kernel, which rotates q, and keys as it loads them;
// the cache holds keys unrotated. It covers the whole head, or in a latent
// cache the rotary key. Pair (a, b) becomes (a cos - b sin, b cos + a sin), at
// the angle position * RopeFrequency(), which may be rounded to fp32.
struct FusedRope {
  constexpr bool enabled() const { return pairs != RopePairs::kNone; }

  RopePairs pairs = RopePairs::kNone;
  float theta = 10000;
  float scale = 1;  // Divides positions.
  // [num_seqs], of either sign; null means zeros. A query is rotated to
  // position p + q_offsets[s], and a key to j + k_offsets[s]. Masks ignore
  // them.
  const int32_t* q_offsets = nullptr;
  const int32_t* k_offsets = nullptr;
};

// Returns how many elements, at the end of a head, fused RoPE rotates.
constexpr int RopeDim(const KvShape& shape) {
  return shape.head_dim - shape.latent_dim;
}

// Returns theta^(-2 pair / dim) / scale.
inline double RopeFrequency(const FusedRope& rope, int dim, int pair) {
  return std::pow(double{rope.theta}, -2.0 * pair / dim) / rope.scale;
}

// Stores new tokens in the cache, unchanged except for rounding to its type.
struct AppendKvParams {
  MatrixView k;  // [tokens, kv_heads * head_dim], activation
  MatrixView v;  // As k; empty for a latent cache.
  KvCacheView cache;
  // [tokens]: block * block_size + offset, all different, or -1 to skip a row.
  // If `slots` is null, each row goes to its position p in `batch`.
  const int64_t* slots = nullptr;
  // Used only if `slots` is null. Every sequence needs q_len <= kv_len, or is
  // padding.
  AttentionBatch batch;
};

struct AttentionParams {
  // Returns the append that Attention() does first if `new_k` is not empty.
  AppendKvParams Append() const {
    return {new_k, new_v, cache, nullptr, batch};
  }

  MatrixView q;         // [tokens, q_heads * head_dim], activation
  MatrixView out;       // [tokens, q_heads * value_dim], activation or f32
  int32_t q_heads = 0;  // A multiple of kv_heads.
  KvCacheView cache;
  AttentionBatch batch;
  float scale = 1;                  // Positive.
  bool causal = true;               // Keeps keys j <= p.
  int32_t window_left = kNoWindow;  // Keeps keys j >= p - window_left.
  int32_t plan = 0;                 // Index of the PlanAttention() result.

  float soft_cap = 0;                   // 0 for none.
  const float* alibi_slopes = nullptr;  // [q_heads]; may be null
  const float* sinks = nullptr;  // [q_heads], finite or -inf; may be null
  AttentionMask mask;
  bool sigmoid = false;  // Excludes sinks and lse.
  float sigmoid_bias = 0;
  FusedRope rope;

  MatrixView lse;  // [tokens, q_heads], f32, a natural log; may be empty

  // The queries' own keys and values, as in AppendKvParams; may be empty.
  // Attention() stores them first, and then reads them back from the cache.
  MatrixView new_k;
  MatrixView new_v;
};

// The partial result of Attention() over a subset of the keys.
struct AttentionState {
  MatrixView out;  // [tokens, heads * dim], activation or f32
  MatrixView lse;  // [tokens, heads], f32
};

// Merges the states of two disjoint sets of keys. Only one may include a sink.
//
//   lse = log(exp(a.lse) + exp(b.lse))
//   out = exp(a.lse - lse) * a.out + exp(b.lse - lse) * b.out
//
// If a state's lse is -inf, its `out` is ignored, even if NaN; two such states
// give zeros and -inf. States of sigmoid attention have no lse, and are summed.
struct MergeStatesParams {
  int32_t heads = 0;
  AttentionState a;
  AttentionState b;
  // The result may overwrite `a` or `b`, and its lse may be empty. The three
  // `out` views may differ in type.
  AttentionState merged;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_ATTENTION_PARAMS_H_
