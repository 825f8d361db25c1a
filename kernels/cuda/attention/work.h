// What the attention kernels and their launches agree on.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_WORK_H_
#define QUIRE_KERNELS_CUDA_ATTENTION_WORK_H_

#include <algorithm>
#include <cstdint>

#include "common/rounding.h"
#include "kernels/attention_params.h"
#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/divisor.h"

namespace quire::kernels::cuda {

inline constexpr int kMinSplitKeys = 256;
inline constexpr int kMaxSplits = 64;

// A row is one query head of one token. Those of a kv-head are numbered by
// token, then head.
inline constexpr int kDecodeRows = 16;

// The most splits that a sequence may decode in. Many latent heads make large
// states, but also many items of each split.
constexpr int DecodeSplitCap(const KvShape& shape, int q_heads) {
  const int row_tiles = shape.latent() ? DivideUp(q_heads, kDecodeRows) : 1;
  return std::max(kMaxSplits / row_tiles, 8);
}

// The size of a decoding sequence's splits. Small ones are quicker for a lone
// sequence, and large ones for a batch; about the root of 32 times the length
// suits both. A latent cache's states are too large for small splits, and its
// one kv-head makes too few tasks of large ones.
constexpr int DecodeSplitKeys(const KvShape& shape, int q_heads, int kv_len) {
  int size = shape.latent() ? 2 * kMinSplitKeys : kMinSplitKeys;
  while (DivideUp(kv_len, size) > DecodeSplitCap(shape, q_heads) ||
         (!shape.latent() && DivideUp(kv_len, size) > size / 32)) {
    size *= 2;
  }
  return size;
}

// Over all lengths up to the limit.
constexpr int MaxDecodeSplits(const AttentionLimits& limits) {
  const int size = DecodeSplitKeys(limits.kv, limits.q_heads, limits.kv_len);
  if (size == DecodeSplitKeys(limits.kv, limits.q_heads, 1))
    return std::max(DivideUp(limits.kv_len, size), 1);
  const int cap = DecodeSplitCap(limits.kv, limits.q_heads);
  return limits.kv.latent() ? cap : std::min(size / 32, cap);
}

// A chunk's splits are whole units, so that every tiling's tiles are full, and
// are long enough to be worth their states.
inline constexpr int kChunkSplitUnit = 128;
inline constexpr int kMinChunkSplitKeys = 1024;

constexpr int MaxChunkSplits(int keys) {
  return std::clamp(keys / kMinChunkSplitKeys, 1, int{kMaxSplits});
}

// A block that does all of an item's splits keeps its sums in this much memory
// between them. A prefill grid has at most so many blocks a multiprocessor.
inline constexpr int kFoldBytes = 68 << 10;
inline constexpr int kMaxPrefillResidents = 2;

// The columns that a head takes in a tile, at least. Any latent head is laid
// out like the largest.
inline constexpr int kLatentTileDim = kMaxLatentDim + kMaxRotaryKeyDim;
constexpr int TileDim(const KvShape& shape) {
  return shape.latent() ? kLatentTileDim : shape.head_dim;
}

constexpr int PrefillRows(int tile_dim) {
  if (tile_dim == kLatentTileDim) return 32;
  return tile_dim > 128 ? 64 : 128;
}

constexpr int64_t MaxDecodeItems(int64_t seqs, int splits, int group) {
  return seqs * splits * DivideUp(group, kDecodeRows);
}

constexpr int64_t MaxPrefillRowTiles(int64_t tokens, int64_t seqs, int group,
                                     int tile_dim) {
  return tokens * group / PrefillRows(tile_dim) + seqs;
}

// Some rows and keys of one sequence, to be done for each kv-head. A row's keys
// are in one or more splits, whose states are folded in order. Either each
// split is an item, or one item has them all; the bits are the same.
struct alignas(8) WorkItem {
  static constexpr int32_t kNoStates = -1;

  // Whether it is one of several items that leave states to be merged.
  constexpr bool stores_states() const { return first_state != kNoStates; }
  // Whether one block does all of its several splits.
  constexpr bool folds() const { return splits > 1 && !stores_states(); }
  constexpr bool is_last_split() const { return split + 1 == splits; }

  // The `index`th split of a chunk's item that has all its keys.
  constexpr WorkItem Split(int index) const {
    const int first = key_begin / kChunkSplitUnit;
    const int units = DivideUp(key_end, kChunkSplitUnit) - first;
    const auto boundary = [&](int i) {
      return (first + units * i / splits) * kChunkSplitUnit;
    };
    WorkItem part = *this;
    part.split = index;
    part.key_begin = std::max(key_begin, boundary(index));
    if (!part.is_last_split()) part.key_end = boundary(index + 1);
    return part;
  }

  int32_t seq;
  int32_t first_token;  // The sequence's first row of `q`.
  int32_t first_position;
  int32_t q_len;
  int32_t first_row;
  int32_t key_begin;
  int32_t key_end;
  int32_t split;
  int32_t splits;
  int32_t first_state;  // Of the sequence's [q_len, q_heads, splits].
};

// A token whose states the merge kernel finishes.
struct MergeItem {
  int32_t token;
  int32_t splits;
  int32_t first_state;  // Of its [q_heads, splits].
};

struct TaskList {
  int32_t* size;
  uint32_t* claims;  // Zero between launches.
  WorkItem* items;
};

struct MergeList {
  int32_t* size;
  MergeItem* items;
};

// One row's softmax over one split is its weighted sum of values, and this.
struct alignas(8) SplitWeight {
  float largest;  // The base-2 logit that has weight 1.
  float total;
};

struct AttentionArguments {
  constexpr float* SplitValues(int64_t state) const {
    return split_values + state * value_dim;
  }

  AttentionParams params;
  // From a dot product with a key as it is stored, to a logit in base 2, which
  // the hardware has.
  float scale_log2;
  float inverse_scale;  // From a natural logit back to such a dot product.
  float dot_cap;        // The soft cap, on such dot products.
  int32_t value_dim;
  Divisor block_size;
  Divisor kv_heads;
  Divisor group;  // Query heads a kv-head.
  TaskList decodes;
  TaskList prefills;
  MergeList merges;
  int32_t max_decode_splits;
  int32_t max_chunk_splits;
  int32_t states;
  SplitWeight* split_weights;  // [states]
  float* split_values;         // [states, value_dim]
  // [seqs, q_heads]: how many splits of a decoding item's rows are done, at its
  // first head. The last one resets the count.
  uint32_t* finished_splits;
  char* folds;  // [prefill blocks, kFoldBytes]
  // Fused RoPE's angle for each position, in 2^-32 turns.
  uint32_t rope_turns[kMaxHeadDim / 2];
};

// The arguments of a call, with its workspace laid out.
AttentionArguments ArgumentsOf(const AttentionParams& params,
                               const AttentionWorkspace& workspace);

// Launches the decode and the prefill kernel for queries of T.
template <typename T>
void LaunchAttentionKernels(const AttentionArguments& arguments,
                            Launcher& launcher);

// The shapes that Hopper's own prefill kernel serves.
constexpr bool FitsWgmma(const KvShape& shape) {
  return !shape.latent() && shape.head_dim <= 128;
}

// Launches that kernel, for the plain and the FP8 variant.
void LaunchWgmmaPrefill(const AttentionArguments& arguments, int64_t max_tasks,
                        Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_WORK_H_
