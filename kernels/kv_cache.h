// The shape and layout of a paged KV cache.

#ifndef QUIRE_KERNELS_KV_CACHE_H_
#define QUIRE_KERNELS_KV_CACHE_H_

#include <cstdint>

#include "kernels/dtype.h"

namespace quire::kernels {

inline constexpr int kMaxHeadDim = 256;  // Unless the cache is latent.
inline constexpr int kMaxLatentDim = 512;
inline constexpr int kMaxRotaryKeyDim = 64;

struct KvShape {
  // A latent (MLA) cache has one kv-head and stores no separate values: a key
  // is a latent row followed by a rotary key, and its value is the latent row.
  constexpr bool latent() const { return latent_dim > 0; }
  constexpr int32_t rotary_key_dim() const {
    return latent() ? head_dim - latent_dim : 0;
  }
  // Returns the size of a value, which is also that of a head's output.
  constexpr int32_t value_dim() const {
    return latent() ? latent_dim : head_dim;
  }

  // Returns the size of one block of one layer, keys and values together.
  constexpr int64_t BlockBytes() const {
    return int64_t{latent() ? 1 : 2} * block_size * kv_heads * head_dim *
           SizeOf(dtype);
  }

  bool operator==(const KvShape&) const = default;

  DType dtype = DType::kF32;
  int32_t block_size = 0;
  int32_t kv_heads = 0;
  int32_t head_dim = 0;    // Query and key size; 576 in DeepSeek's MLA.
  int32_t latent_dim = 0;  // 0, or below head_dim; 512 in DeepSeek's MLA.
};

// The layout of one head's [block_size, head_dim] elements within a block.
enum class KvOrder : uint8_t {
  kStrided,   // Tokens are contiguous rows, `token_stride` apart.
  kCpuTiles,  // See kernels/cpu/attention/kv_tiles.h.
};

// One layer's cache: K and V, each [blocks, block_size, kv_heads, head_dim],
// with strides in elements. Token-major and head-major caches differ only in
// their strides. In an unpaged cache, each block holds a whole sequence.
struct KvCacheView {
  constexpr int64_t Offset(int64_t block, int64_t token, int64_t head) const {
    return block * block_stride + token * token_stride + head * head_stride;
  }
  constexpr int64_t RotaryOffset(int64_t block, int64_t token) const {
    return block * rotary_block_stride + token * rotary_token_stride;
  }

  // In a strided latent cache, both point to the latent rows.
  void* keys = nullptr;
  void* values = nullptr;
  KvShape shape;
  KvOrder order = KvOrder::kStrided;
  int64_t block_stride = 0;
  int64_t token_stride = 0;
  int64_t head_stride = 0;

  // A latent cache's rotary keys, [blocks, block_size, rotary_key_dim]: either
  // a separate buffer, or `keys + latent_dim` with the strides above.
  void* rotary_keys = nullptr;
  int64_t rotary_block_stride = 0;
  int64_t rotary_token_stride = 0;

  // An FP8 cache stores FloatToFp8(x / scale), using an exact fp32 division,
  // and is multiplied by the scale when read. Other types must have scales of
  // 1. In a latent cache the two scales must be equal.
  float k_scale = 1;
  float v_scale = 1;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_KV_CACHE_H_
