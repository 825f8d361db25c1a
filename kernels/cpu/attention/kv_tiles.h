// K and V as the CPU attention kernel reads them: in tiles of kKvTile tokens at
// absolute positions, one head per tile. A K tile is a panel with the tokens as
// columns, and a V tile is a panel with the tokens as depth
// (kernels/cpu/matmul/panel.h).
//
// A cache in KvOrder::kCpuTiles is stored as such tiles, and is read in place.
// Any other cache is copied into tiles first, so both give the same bits.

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

// Returns a head's size in a tile, which pads it with zeros to whole vectors.
constexpr int TileHeadDim(int head_dim) { return RoundUp(head_dim, kKvTile); }

// Lays out a cache with each head's K and V adjacent within a block, as tiles
// if the shape allows. A latent row is both a key and a value, and K and V
// tiles differ in layout, so a latent cache stays in rows.
KvCacheView ViewCpuKvCache(const KvShape& shape, void* base,
                           int64_t block_stride_bytes);

// Writes one head of one token. `key` and `value` have the cache's type; a
// latent cache ignores `value`.
void StoreKvHead(const KvCacheView& cache, int64_t slot, int head,
                 const void* key, const void* value);

// Pointers to the tiles of one split, in order of position.
struct SplitTiles {
  const void* keys[kKvSplit / kKvTile];
  const void* values[kKvSplit / kKvTile];
};

struct SplitCopies {
  alignas(64) std::byte keys[kKvSplit * kMaxKeyDim * sizeof(float)];
  alignas(64) std::byte values[kKvSplit * kMaxValueDim * sizeof(float)];
};

// Points the entries of `tiles` that cover `split` into the cache or into
// `copies`, and leaves the others alone. Outside the split's range, values are
// zero and keys are arbitrary. `reused` tiles are always copied, since blocks
// lie a large power of two apart and would conflict in the processor's cache.
void LoadSplit(const KvCacheView& cache, const KvSplit& split, bool reused,
               SplitPrefetcher& prefetcher, SplitCopies& copies,
               SplitTiles& tiles);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_KV_TILES_H_
