#ifndef QUIRE_KERNELS_CUDA_ATTENTION_LOADER_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_LOADER_CUH_

#include <cstdint>

#include "kernels/cuda/attention/copies.cuh"
#include "kernels/cuda/attention/task.cuh"
#include "kernels/cuda/attention/tiling.cuh"

namespace quire::kernels::cuda {

// Copies tiles of queries and of a paged cache to shared memory. Keys outside
// the work item are never read: their rows are zeros, as are the columns past
// the end of a head.
template <typename T, typename Tiling, typename Variant>
class PagedLoader {
 public:
  using KvTile = typename Tiling::KvTile;

  __device__ PagedLoader(const AttentionTask& task,
                         typename Tiling::Shared& shared)
      : task_(task),
        params_(task.arguments.params),
        cache_(params_.cache),
        shared_(shared) {}

  __device__ int FirstKey(int tile) const {
    return task_.FirstKey<Tiling::kKeys>(tile);
  }

  // A tile's addresses are found in two steps, so that other work can hide the
  // table look-up. Each thread handles one key, for the whole block.

  __device__ int32_t LookUpBlock(int tile) const {
    if (threadIdx.x >= Tiling::kKeys) return -1;
    return task_.BlockOf(FirstKey(tile) + threadIdx.x);
  }

  __device__ void PublishOffset(int tile, int32_t block) const {
    if (threadIdx.x >= Tiling::kKeys) return;
    const int key = FirstKey(tile) + threadIdx.x;
    shared_.key_offsets[tile % Tiling::kOffsetTiles][threadIdx.x] =
        task_.KeyOffset(key, block);
    if constexpr (Tiling::kLatent) {
      const int token = task_.arguments.block_size.Remainder(key);
      shared_.rotary_offsets[tile % Tiling::kOffsetTiles][threadIdx.x] =
          block < 0 ? -1 : cache_.RotaryOffset(block, token);
    }
  }

  __device__ typename Tiling::QueryTile Queries() const {
    return {SharedAddress(shared_.queries)};
  }
  // With a latent cache, keys and values are the same tile.
  __device__ KvTile Keys(int tile) const { return TileAt(tile, 0); }
  __device__ KvTile Values(int tile) const { return TileAt(tile, 1); }

  // Starts copying the queries, as part of the next cp.async group.
  __device__ void StartQueries() const {
    const T* const q = static_cast<const T*>(params_.q.data);
    const auto offset_of = [this](int pass) {
      return task_.QueryOffset(Copier::Row(pass));
    };
    Copier::template Start<Tiling::kValueDim>(q, ValueDim(), Queries(),
                                              offset_of);
    if constexpr (Tiling::kLatent) {
      Copier::template Start<kMaxRotaryKeyDim>(
          q + ValueDim(), RopeDim(cache_.shape),
          Queries().From(Tiling::kValuePanels), offset_of);
    }
  }

  // Each commits one cp.async group, which is empty past the item's last tile.

  __device__ void StartKeys(int tile) const {
    Start(tile, cache_.keys, Keys(tile));
  }
  __device__ void StartValues(int tile) const {
    Start(tile, cache_.values, Values(tile));
  }

  // Waits until `tile`, the oldest in flight, is visible to the whole block.
  // The barrier also frees the buffer that was used last.
  __device__ void Await(KvTile tile) const {
    WaitForCopies<Tiling::kLatent ? 1 : 2>();
    if (!Tiling::kRawFp8 && Variant::LoadsFp8(params_)) {
      Copier::template Widen<T, Tiling::kValueDim>(tile);
      if constexpr (Tiling::kLatent) {
        Copier::template Widen<T, kMaxRotaryKeyDim>(
            tile.From(Tiling::kValuePanels));
      }
    }
    __syncthreads();
  }

 private:
  using Copier = RowCopier<Tiling::kThreads>;

  __device__ int ValueDim() const {
    return Tiling::kLatent ? cache_.shape.latent_dim : cache_.shape.head_dim;
  }

  __device__ KvTile TileAt(int tile, int half) const {
    if constexpr (Tiling::kLatent) {
      return {SharedAddress(shared_.kv[static_cast<unsigned>(tile) % 3])};
    } else {
      return {SharedAddress(shared_.kv[tile & 1][half])};
    }
  }

  template <typename Element>
  __device__ void CopyTile(int tile, const void* base, KvTile to) const {
    const int slot = tile % Tiling::kOffsetTiles;
    Copier::template Start<Tiling::kValueDim>(
        static_cast<const Element*>(base), ValueDim(), to,
        [&](int pass) { return shared_.key_offsets[slot][Copier::Row(pass)]; });
    if constexpr (Tiling::kLatent) {
      Copier::template Start<kMaxRotaryKeyDim>(
          static_cast<const Element*>(cache_.rotary_keys),
          RopeDim(cache_.shape), to.From(Tiling::kValuePanels), [&](int pass) {
            return shared_.rotary_offsets[slot][Copier::Row(pass)];
          });
    }
  }

  // Copies FP8 without widening, by treating two bytes as one 16-bit element.
  __device__ void CopyBytes(int tile, const void* base, KvTile to) const {
    const auto& offsets = shared_.key_offsets[tile % Tiling::kOffsetTiles];
    Copier::template Start<Tiling::kValueDim / 2>(
        static_cast<const uint16_t*>(base), ValueDim() / 2, to,
        [&](int pass) { return offsets[Copier::Row(pass)] >> 1; });
  }

  __device__ void Start(int tile, const void* base, KvTile to) const {
    if (FirstKey(tile) < task_.item.key_end) {
      if constexpr (Tiling::kRawFp8) {
        CopyBytes(tile, base, to);
      } else if (Variant::LoadsFp8(params_)) {
        CopyTile<uint8_t>(tile, base, to);
      } else {
        CopyTile<T>(tile, base, to);
      }
    }
    CommitCopies();
  }

  const AttentionTask& task_;
  const AttentionParams& params_;
  const KvCacheView& cache_;
  typename Tiling::Shared& shared_;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_LOADER_CUH_
