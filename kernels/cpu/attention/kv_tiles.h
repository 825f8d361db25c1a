// K and V as the CPU attention kernel reads them: in tiles of kKvTile tokens at
// absolute positions, one head a tile. A K tile is a panel with the tokens as
// columns, and a V tile is one with the tokens as depth
// (kernels/cpu/matmul/panel.h).
//
// A cache in KvOrder::kCpuTiles is stored as such tiles, and is read in place.
// Any other is copied into tiles first, so both give the same bits.

#ifndef QUIRE_KERNELS_CPU_ATTENTION_KV_TILES_H_
#define QUIRE_KERNELS_CPU_ATTENTION_KV_TILES_H_

#include <cstddef>
#include <cstdint>

#include "common/rounding.h"
#include "kernels/attention_params.h"
#include "kernels/cpu/attention/kv_split.h"
#include "kernels/cpu/attention/split_prefetcher.h"
#include "kernels/cpu/matmul/panel.h"

namespace quire::kernels {

inline constexpr int kMaxKeyDim = kMaxLatentDim + kMaxRotaryKeyDim;
inline constexpr int kMaxValueDim = kMaxLatentDim;

// Tiles hold whole vectors: a head is padded with zeros.
constexpr int TileHeadDim(int head_dim) { return RoundUp(head_dim, kKvTile); }

// Keeps a head's K and V of one block together, as tiles if the shape allows.
// A latent row is both a key and a value, which no one tile can be: it stays a
// row.
KvCacheView ViewCpuKvCache(const KvShape& shape, void* base,
                           int64_t block_stride_bytes);

// Writes one head of one token. `key` and `value` have the cache's type; a
// latent cache ignores `value`.
void StoreKvHead(const KvCacheView& cache, int64_t slot, int head,
                 const void* key, const void* value);

// The tiles of one split, by their place in it.
struct SplitTiles {
  const void* keys[kKvSplit / kKvTile];
  const void* values[kKvSplit / kKvTile];
};

struct SplitCopies {
  alignas(64) std::byte keys[kKvSplit * kMaxKeyDim * sizeof(float)];
  alignas(64) std::byte values[kKvSplit * kMaxValueDim * sizeof(float)];
};

// Sets the `tiles` that hold `split`, using `copies` where it must, and leaves
// the others. Outside its range, values are zero and keys may be anything.
// Tiles that will be `reused` are always copied: blocks lie a large power of
// two apart, and would evict each other from the processor's cache.
void LoadSplit(const KvCacheView& cache, const KvSplit& split, bool reused,
               SplitFetcher& fetcher, SplitCopies& copies, SplitTiles& tiles);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_KV_TILES_H_
