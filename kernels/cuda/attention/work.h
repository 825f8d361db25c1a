// The constants and structs shared by the attention kernels and their launches.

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

// A row is one query head of one token. A kv-head's rows are numbered by token,
// then head.
inline constexpr int kDecodeRows = 16;

// Returns the most splits that a decode may have. Many latent heads get fewer:
// their states are large, and each split already makes many work items.
constexpr int DecodeSplitCap(const KvShape& shape, int q_heads) {
  const int row_tiles = shape.latent() ? DivideUp(q_heads, kDecodeRows) : 1;
  return std::max(kMaxSplits / row_tiles, 8);
}

// Returns the keys per split of a decode. Small splits are faster for a lone
// sequence, and large ones for a batch; about sqrt(32 * kv_len) suits both. A
// latent cache's states are too large for small splits, and its one kv-head
// makes too few tasks with large ones.
constexpr int DecodeSplitKeys(const KvShape& shape, int q_heads, int kv_len) {
  int size = shape.latent() ? 2 * kMinSplitKeys : kMinSplitKeys;
  while (DivideUp(kv_len, size) > DecodeSplitCap(shape, q_heads) ||
         (!shape.latent() && DivideUp(kv_len, size) > size / 32)) {
    size *= 2;
  }
  return size;
}

// Returns the most splits that a decode of any length within `limits` has.
constexpr int MaxDecodeSplits(const AttentionLimits& limits) {
  const int size = DecodeSplitKeys(limits.kv, limits.q_heads, limits.kv_len);
  if (size == DecodeSplitKeys(limits.kv, limits.q_heads, 1))
    return std::max(DivideUp(limits.kv_len, size), 1);
  const int cap = DecodeSplitCap(limits.kv, limits.q_heads);
  return limits.kv.latent() ? cap : std::min(size / 32, cap);
}

// A chunk's splits are whole units, so that every tiling's tiles are full, and
// are long enough to be worth storing a state for.
inline constexpr int kChunkSplitUnit = 128;
inline constexpr int kMinChunkSplitKeys = 1024;

constexpr int MaxChunkSplits(int keys) {
  return std::clamp(keys / kMinChunkSplitKeys, 1, int{kMaxSplits});
}

// A block that runs all of an item's splits saves its sums in kFoldBytes of
// memory between them. The second constant bounds the number of such blocks.
inline constexpr int kFoldBytes = 68 << 10;
inline constexpr int kMaxPrefillBlocksPerSm = 2;

// TileDim() is the columns that a head needs in a tile, before padding. Every
// latent head is laid out like the largest.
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

// Some rows and keys of one sequence, to be run for each kv-head. A row's keys
// are in one or more splits, whose states are merged in order. Either each
// split is an item, or one item has them all; the bits are the same.
struct alignas(8) WorkItem {
  static constexpr int32_t kNoStates = -1;

  // Returns whether this item is one split, whose states are merged later.
  constexpr bool stores_states() const { return first_state != kNoStates; }
  // Returns whether one block runs all the splits, merging as it goes.
  constexpr bool folds() const { return splits > 1 && !stores_states(); }
  constexpr bool is_last_split() const { return split + 1 == splits; }

  // Returns split `index` of a chunk's item, which must cover all its keys.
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
  int32_t first_state;  // Start of [q_len, q_heads, splits] states.
};

// A token whose splits MergeSplitsKernel merges.
struct MergeItem {
  int32_t token;
  int32_t splits;
  int32_t first_state;  // Start of [q_heads, splits] states.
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

// With the weighted sum of values, this is one row's softmax state for a split.
struct alignas(8) SplitWeight {
  float largest;  // The base-2 logit that has weight 1.
  float total;
};

struct AttentionArguments {
  constexpr float* SplitValues(int64_t state) const {
    return split_values + state * value_dim;
  }

  AttentionParams params;
  // Turns a dot product with a stored key into a base-2 logit, for ex2.
  float scale_log2;
  float inverse_scale;  // Turns a natural logit into such a dot product.
  float dot_cap;        // The soft cap, in units of dot products.
  int32_t value_dim;
  Divisor block_size;
  Divisor kv_heads;
  Divisor group;  // Query heads per kv-head.
  TaskList decodes;
  TaskList prefills;
  MergeList merges;
  int32_t max_decode_splits;
  int32_t max_chunk_splits;
  int32_t states;
  SplitWeight* split_weights;  // [states]
  float* split_values;         // [states, value_dim]
  // [seqs, q_heads]: how many splits of a decode's row tile have finished,
  // indexed by the tile's first head. The last split resets the count.
  uint32_t* finished_splits;
  char* folds;  // [prefill blocks, kFoldBytes]
  // Each RoPE pair's angle per position, in units of 2^-32 turns.
  uint32_t rope_turns[kMaxHeadDim / 2];
};

// Returns the kernels' arguments for a call, with its workspace laid out.
AttentionArguments ArgumentsOf(const AttentionParams& params,
                               const AttentionWorkspace& workspace);

// Launches the decode and the prefill kernel for queries of T.
template <typename T>
void LaunchAttentionKernels(const AttentionArguments& arguments,
                            Launcher& launcher);

// Returns whether Hopper's wgmma prefill kernel supports `shape`.
constexpr bool FitsWgmma(const KvShape& shape) {
  return !shape.latent() && shape.head_dim <= 128;
}

// Launches the wgmma prefill kernel, for the plain or the FP8 variant.
void LaunchWgmmaPrefill(const AttentionArguments& arguments, int64_t max_tasks,
                        Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_WORK_H_
