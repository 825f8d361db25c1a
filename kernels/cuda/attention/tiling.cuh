#ifndef QUIRE_KERNELS_CUDA_ATTENTION_TILING_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_TILING_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/attention/task.cuh"
#include "kernels/cuda/attention/work.h"
#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

// How a thread block takes a work item. In decode its warps have the same 16
// rows and share out each tile's keys; in prefill they have the same keys and
// share out the rows. A latent head's sums are too many for one warp, so there
// they have the same rows and keys, and share out the columns.
//
// A variant with kFewRows gives a warp 16 rows of a large head in prefill,
// which leaves it registers to spare. One with kOnlyFp8 decodes from tiles of
// bytes. Every tiling fits the 99 KiB that sm_89 allows a block.
template <int kDim, bool kIsDecode, typename Variant>
struct Tiling {
  static constexpr bool kDecode = kIsDecode;
  static constexpr int kHeadDim = kDim;
  static constexpr bool kLatent = kHeadDim == kLatentTileDim;
  static constexpr bool kSharesKeys = kDecode && !kLatent;
  static constexpr bool kSharesRows = !kDecode && !kLatent;
  static constexpr bool kBytes = kSharesKeys && Variant::kOnlyFp8;

  static constexpr int kKeys = kLatent          ? 16
                               : kBytes         ? 128
                               : kHeadDim > 128 ? 32
                                                : 64;
  static constexpr int kWarpKeys = !kSharesKeys ? kKeys : kBytes ? 32 : 16;
  static constexpr int kRows = kDecode ? kDecodeRows : PrefillRows(kHeadDim);
  static constexpr bool kFewRows =
      kSharesRows && Variant::kFewRows && kHeadDim > 64;
  static constexpr int kWarps = kSharesKeys ? kKeys / kWarpKeys
                                : kFewRows  ? kRows / 16
                                            : 4;
  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kMinResidentBlocks = kWarps > 4 ? 1 : kBytes ? 3 : 2;

  // A latent tile's last panel, after these, holds the rotary keys.
  static constexpr int kValueDim = kLatent ? kMaxLatentDim : kHeadDim;
  static constexpr int kValuePanels = DivideUp(kValueDim, kPanelColumns);
  static constexpr int kPanels = DivideUp(kHeadDim, kPanelColumns);

  static constexpr int kWarpRows = kSharesRows ? kRows / kWarps : kRows;
  static constexpr int kWarpColumns = kLatent ? kValueDim / kWarps : kValueDim;
  static constexpr int kSteps = kWarpColumns / 16;

  using QueryTile = SharedTile<kRows>;
  using KvTile = SharedTile<kKeys>;
  static constexpr int kKvTileBytes =
      (kBytes ? 1 : kPanels) * KvTile::kPanelBytes;
  // Tiles whose places in the cache are known: those being copied, and the
  // next.
  static constexpr int kOffsetTiles = kLatent ? 3 : 4;

  // What a decoding warp hands over at the end. Rows are padded across banks.
  struct WarpState {
    float values[kDecodeRows][kHeadDim + (kBytes ? 16 : 8)];
    SplitWeight weights[kDecodeRows];
  };

  struct alignas(128) KvShared {
    char queries[kPanels * QueryTile::kPanelBytes];
    union {
      char kv[2][2][kKvTileBytes];  // [tile % 2][K or V]
      WarpState warp_states[kDecode ? kWarps : 1];
    };
    int64_t key_offsets[kOffsetTiles][kKeys];  // -1 for a key outside the item.
    TaskWalk<kDecode> walk;
  };

  struct alignas(128) LatentShared {
    char queries[kPanels * QueryTile::kPanelBytes];
    char kv[3][kKvTileBytes];  // [tile % 3]
    // Each warp's dot products over its own columns.
    float4 partial_logits[kWarps][kRows * kKeys / (4 * kWarpSize)][kWarpSize];
    int64_t key_offsets[kOffsetTiles][kKeys];
    int64_t rotary_offsets[kOffsetTiles][kKeys];
    TaskWalk<kDecode> walk;
  };

  using Shared = std::conditional_t<kLatent, LatentShared, KvShared>;
  static_assert(sizeof(Shared) <= 99 << 10);
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_TILING_CUH_
