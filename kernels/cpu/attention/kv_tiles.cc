#include "kernels/cpu/attention/kv_tiles.h"

#include <algorithm>
#include <cstring>

#include "kernels/cpu/attention/tile_copy.h"

namespace quire::kernels {
namespace {

template <DType kDType>
class TypedCache {
 public:
  using Element = Stored<kDType>;

  explicit TypedCache(const KvCacheView& cache)
      : cache_(cache),
        keys_(static_cast<Element*>(cache.keys)),
        values_(static_cast<Element*>(cache.values)),
        head_dim_(cache.shape.head_dim),
        value_dim_(cache.shape.value_dim()),
        key_width_(TileHeadDim(head_dim_)),
        width_(TileHeadDim(value_dim_)),
        tiled_(cache.order == KvOrder::kCpuTiles) {}

  void Store(int64_t slot, int head, const Element* key,
             const Element* value) const {
    const int64_t block = slot / cache_.shape.block_size;
    const int token = slot % cache_.shape.block_size;
    if (tiled_) {
      const int64_t tile =
          cache_.Offset(block, RoundDown(token, kKvTile), head);
      PutKey(key, token % kKvTile, keys_ + tile);
      PutValue(value, 1, token % kKvTile, values_ + tile);
      return;
    }
    const int64_t offset = cache_.Offset(block, token, head);
    std::copy_n(key, value_dim_, keys_ + offset);
    if (cache_.shape.latent()) {
      std::copy(key + value_dim_, key + head_dim_, RotaryKey(block, token));
    } else {
      std::copy_n(value, value_dim_, values_ + offset);
    }
  }

  void Load(const KvSplit& split, bool reused, SplitPrefetcher& prefetcher,
            SplitCopies& copies, SplitTiles& tiles) const {
    const KeyRange range = split.range;
    const int start = RoundDown(range.begin, kKvTile);
    BlockCursor at(cache_, split, tiled_ ? start : range.begin);
    for (int first = start; first < range.end; first += kKvTile) {
      const int index = first % kKvSplit / kKvTile;
      Element* keys = reinterpret_cast<Element*>(copies.keys) +
                      index * kKvTile * key_width_;
      Element* values =
          reinterpret_cast<Element*>(copies.values) + index * kKvTile * width_;
      const KeyRange held{std::max(range.begin - first, 0),
                          std::min(range.end - first, kKvTile)};
      if (tiled_) {
        const int64_t tile = cache_.Offset(at.block(), at.token(), split.head);
        at.Advance(kKvTile);
        if (reused) {
          std::copy_n(keys_ + tile, kKvTile * key_width_, keys);
        } else {
          keys = keys_ + tile;
        }
        if (reused || held.end - held.begin < kKvTile) {
          CopyHeldValues(values_ + tile, held, values);
        } else {
          values = values_ + tile;
        }
      } else {
        GatherTile(at, split.head, held, prefetcher, keys, values);
      }
      tiles.keys[index] = keys;
      tiles.values[index] = values;
    }
  }

 private:
  static constexpr int kRun = PanelRun(kDType);
  static constexpr Element kZeros[kMaxValueDim] = {};

  Element* RotaryKey(int64_t block, int token) const {
    return static_cast<Element*>(cache_.rotary_keys) +
           cache_.RotaryOffset(block, token);
  }

  // Gathers a K tile and a V tile from a strided cache, starting at `at`.
  void GatherTile(BlockCursor& at, int head, KeyRange held,
                  SplitPrefetcher& prefetcher, Element* keys,
                  Element* values) const {
    const bool latent = cache_.shape.latent();
    const Element* key_rows[kKvTile];
    const Element* rotary_rows[kKvTile];
    const Element* value_rows[kKvTile];
    for (int i = 0; i < kKvTile; ++i) {
      if (i < held.begin || i >= held.end) {
        key_rows[i] = rotary_rows[i] = value_rows[i] = kZeros;
        continue;
      }
      const int64_t offset = cache_.Offset(at.block(), at.token(), head);
      key_rows[i] = keys_ + offset;
      value_rows[i] = values_ + offset;
      if (latent) rotary_rows[i] = RotaryKey(at.block(), at.token());
      at.Advance(1);
    }
    std::fill(keys + RoundDown(head_dim_, kRun) * kKvTile,
              keys + key_width_ * kKvTile, Element{0});
    if (value_dim_ < width_) std::fill_n(values, kKvTile * width_, Element{0});
    CopyToKeyTile<kDType>(key_rows, 0, value_dim_, prefetcher, keys);
    if (latent) {
      CopyToKeyTile<kDType>(rotary_rows, value_dim_, head_dim_ - value_dim_,
                            prefetcher, keys);
    }
    CopyToValueTile<kDType>(value_rows, value_dim_, width_, prefetcher, values);
  }

  void PutKey(const Element* key, int token, Element* tile) const {
    Element* column = tile + PanelIndex(kDType, kKvTile, 0, token);
    for (int d = 0; d < head_dim_; d += kRun) {
      std::memcpy(column + d * kKvTile, key + d, kRun * sizeof(Element));
    }
  }

  void PutValue(const Element* value, int step, int token,
                Element* tile) const {
    Element* row = tile + PanelIndex(kDType, width_, token, 0);
    for (int d = 0; d < head_dim_; ++d) row[d * kRun] = value[d * step];
  }

  // Copies a V tile, and zeroes the tokens outside `held`: they may be NaN,
  // which a weight of 0 would not remove.
  void CopyHeldValues(const Element* from, KeyRange held, Element* to) const {
    const int begin = RoundUp(held.begin, kRun);
    const int end = RoundDown(held.end, kRun);
    std::fill(to, to + begin * width_, Element{0});
    std::copy(from + begin * width_, from + end * width_, to + begin * width_);
    std::fill(to + end * width_, to + kKvTile * width_, Element{0});
    const auto copy_token = [&](int token) {
      PutValue(from + PanelIndex(kDType, width_, token, 0), kRun, token, to);
    };
    if (held.begin < begin) copy_token(held.begin);
    if (held.end > end) copy_token(end);
  }

  const KvCacheView& cache_;
  Element* keys_;
  Element* values_;
  int head_dim_;
  int value_dim_;
  int key_width_;
  int width_;  // The padded head size of a V tile.
  bool tiled_;
};

}  // namespace

KvCacheView ViewCpuKvCache(const KvShape& shape, void* base,
                           int64_t block_stride_bytes) {
  const int size = SizeOf(shape.dtype);
  if (shape.latent()) {
    return {
        .keys = base,
        .values = base,
        .shape = shape,
        .block_stride = block_stride_bytes / size,
        .token_stride = shape.head_dim,
        .rotary_keys = static_cast<std::byte*>(base) + shape.latent_dim * size,
        .rotary_block_stride = block_stride_bytes / size,
        .rotary_token_stride = shape.head_dim};
  }
  const int64_t head_size = int64_t{shape.block_size} * shape.head_dim;
  const bool tiled =
      shape.block_size % kKvTile == 0 && shape.head_dim % kKvTile == 0;
  return {.keys = base,
          .values = static_cast<std::byte*>(base) + head_size * size,
          .shape = shape,
          .order = tiled ? KvOrder::kCpuTiles : KvOrder::kStrided,
          .block_stride = block_stride_bytes / size,
          .token_stride = shape.head_dim,
          .head_stride = 2 * head_size};
}

void StoreKvHead(const KvCacheView& cache, int64_t slot, int head,
                 const void* key, const void* value) {
  WithKvDType(cache.shape.dtype, [&](auto dtype) {
    using Element = Stored<dtype()>;
    TypedCache<dtype()>(cache).Store(slot, head,
                                     static_cast<const Element*>(key),
                                     static_cast<const Element*>(value));
  });
}

void LoadSplit(const KvCacheView& cache, const KvSplit& split, bool reused,
               SplitPrefetcher& prefetcher, SplitCopies& copies,
               SplitTiles& tiles) {
  WithKvDType(cache.shape.dtype, [&](auto dtype) {
    TypedCache<dtype()>(cache).Load(split, reused, prefetcher, copies, tiles);
  });
}

}  // namespace quire::kernels
