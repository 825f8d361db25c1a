#ifndef QUIRE_KERNELS_CUDA_ATTENTION_TILING_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_TILING_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/attention/task.cuh"
#include "kernels/cuda/attention/work.h"
#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

// How a thread block divides a work item among its warps. In decode, the warps
// have the same 16 rows and split each tile's keys. In prefill, they have the
// same keys and split the rows. A latent head has too many sums for one warp,
// so there they have the same rows and keys, and split the columns.
//
// A variant with kFewRows gives a prefill warp only 16 rows of a large head,
// which frees registers. A variant with kOnlyFp8 decodes from tiles of raw FP8.
// Every tiling fits the 99 KiB of shared memory that sm_89 allows a block.
template <int kDim, bool kIsDecode, typename Variant>
struct Tiling {
  static constexpr bool kDecode = kIsDecode;
  static constexpr int kHeadDim = kDim;
  static constexpr bool kLatent = kHeadDim == kLatentTileDim;
  static constexpr bool kSplitsKeys = kDecode && !kLatent;
  static constexpr bool kSplitsRows = !kDecode && !kLatent;
  static constexpr bool kRawFp8 = kSplitsKeys && Variant::kOnlyFp8;

  static constexpr int kKeys = kLatent          ? 16
                               : kRawFp8        ? 128
                               : kHeadDim > 128 ? 32
                                                : 64;
  static constexpr int kWarpKeys = !kSplitsKeys ? kKeys : kRawFp8 ? 32 : 16;
  static constexpr int kRows = kDecode ? kDecodeRows : PrefillRows(kHeadDim);
  static constexpr bool kFewRows =
      kSplitsRows && Variant::kFewRows && kHeadDim > 64;
  static constexpr int kWarps = kSplitsKeys ? kKeys / kWarpKeys
                                : kFewRows  ? kRows / 16
                                            : 4;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kMinResidentBlocks = kWarps > 4 ? 1 : kRawFp8 ? 3 : 2;

  // A latent tile has one more panel after the values', for the rotary keys.
  static constexpr int kValueDim = kLatent ? kMaxLatentDim : kHeadDim;
  static constexpr int kValuePanels = DivideUp(kValueDim, kPanelColumns);
  static constexpr int kPanels = DivideUp(kHeadDim, kPanelColumns);

  static constexpr int kWarpRows = kSplitsRows ? kRows / kWarps : kRows;
  static constexpr int kWarpColumns = kLatent ? kValueDim / kWarps : kValueDim;
  static constexpr int kSteps = kWarpColumns / 16;

  using QueryTile = SharedTile<kRows>;
  using KvTile = SharedTile<kKeys>;
  static constexpr int kKvTileBytes =
      (kRawFp8 ? 1 : kPanels) * KvTile::kPanelBytes;
  // How many tiles' cache offsets are kept: those being copied, and the next.
  static constexpr int kOffsetTiles = kLatent ? 3 : 4;

  // A decode warp's final state. Rows are padded to avoid bank conflicts.
  struct WarpState {
    float values[kDecodeRows][kHeadDim + (kRawFp8 ? 16 : 8)];
    SplitWeight weights[kDecodeRows];
  };

  struct alignas(128) KvShared {
    char queries[kPanels * QueryTile::kPanelBytes];
    union {
      char kv[2][2][kKvTileBytes];  // [tile % 2][K or V]
      WarpState warp_states[kDecode ? kWarps : 1];
    };
    int64_t key_offsets[kOffsetTiles][kKeys];  // -1 for a key outside the item.
    TaskCursor<kDecode> cursor;
  };

  struct alignas(128) LatentShared {
    char queries[kPanels * QueryTile::kPanelBytes];
    char kv[3][kKvTileBytes];  // [tile % 3]
    // Each warp's dot products over its own columns.
    float4 partial_logits[kWarps][kRows * kKeys / (4 * kWarpSize)][kWarpSize];
    int64_t key_offsets[kOffsetTiles][kKeys];
    int64_t rotary_offsets[kOffsetTiles][kKeys];
    TaskCursor<kDecode> cursor;
  };

  using Shared = std::conditional_t<kLatent, LatentShared, KvShared>;
  static_assert(sizeof(Shared) <= 99 << 10);
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_TILING_CUH_
