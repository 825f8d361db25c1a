// A warp's two mma.sync products: queries with keys, and weights with values.
// Rows is the warp's WarpRows.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_PRODUCTS_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_PRODUCTS_CUH_

#include <cstdint>

#include "kernels/cuda/attention/task.cuh"
#include "kernels/cuda/fp8.cuh"
#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

// The products for tiles that hold T.
template <typename T, typename Tiling, typename Rows>
class TileProducts {
 public:
  // Starts copying the queries, which arrive with the first K tile.
  template <typename Loader>
  __device__ TileProducts(const AttentionTask&, const Loader& loader)
      : queries_(loader.Queries()) {
    loader.StartQueries();
  }

  // With a latent cache, this sums over only this warp's columns.
  __device__ void DotKeys(typename Tiling::KvTile keys,
                          typename Rows::Logits& logits) const {
#pragma unroll
    for (int step = 0; step < Tiling::kSteps; ++step)
      DotStep(keys, Rows::FirstPanel(), step, logits);
    if constexpr (Tiling::kLatent) {
      static_assert(16 * Tiling::kWarps == kMaxRotaryKeyDim);
      DotStep(keys, Tiling::kValuePanels, threadIdx.x / kWarpSize, logits);
    }
  }

  static __device__ void AddValues(typename Tiling::KvTile values,
                                   const typename Rows::Weights& weights,
                                   typename Rows::Sums& sums) {
    const auto own = values.From(Rows::FirstPanel());
    const int key = Rows::FirstKey() + Lane() % 16;
#pragma unroll
    for (int n = 0; n < Rows::kKeyTiles; ++n) {
#pragma unroll
      for (int step = 0; step < Tiling::kSteps; ++step) {
        uint32_t v[4];
        LoadMatricesTransposed(own.AtStep(key, Lane() / 16, step, 2 * n), v);
#pragma unroll
        for (int m = 0; m < Rows::kRowTiles; ++m) {
          MultiplyAdd<T>(weights[m][n], v[0], v[1], sums[m][2 * step]);
          MultiplyAdd<T>(weights[m][n], v[2], v[3], sums[m][2 * step + 1]);
        }
      }
    }
  }

 private:
  static __device__ int Lane() { return threadIdx.x % kWarpSize; }

  // Adds the products of the `step`th 16 columns from `panel` on.
  __device__ void DotStep(typename Tiling::KvTile keys, int panel, int step,
                          typename Rows::Logits& logits) const {
    const int q_row = Rows::FirstRow() + Lane() % 16;
    const int key = Rows::FirstKey() + Lane() / 16 * 8 + Lane() % 8;
    const auto queries = queries_.From(panel);
    uint32_t q[Rows::kRowTiles][4];
#pragma unroll
    for (int m = 0; m < Rows::kRowTiles; ++m)
      LoadMatrices(queries.AtStep(q_row, Lane() / 16, step, 2 * m), q[m]);
#pragma unroll
    for (int n = 0; n < Rows::kKeyTiles; ++n) {
      uint32_t k[4];
      LoadMatrices(keys.From(panel).AtStep(key, Lane() / 8 % 2, step, 2 * n),
                   k);
#pragma unroll
      for (int m = 0; m < Rows::kRowTiles; ++m) {
        MultiplyAdd<T>(q[m], k[0], k[1], logits[m][2 * n]);
        MultiplyAdd<T>(q[m], k[2], k[3], logits[m][2 * n + 1]);
      }
    }
  }

  typename Tiling::QueryTile queries_;
};

// The products for tiles that hold raw FP8. In decode each warp has its own
// keys, so it widens each once, in registers. ldmatrix treats two bytes as one
// element, which permutes the columns; the other operands are permuted to
// match.
template <typename T, typename Tiling, typename Rows>
class Fp8Products {
 public:
  // Of each 16 columns, a lane gets four adjacent ones of a key, so it takes
  // the same four of its queries. Every warp needs the same fragments, so each
  // loads a share, and they exchange them through the query tile.
  template <typename Loader>
  __device__ Fp8Products(const AttentionTask& task, const Loader& loader) {
    const AttentionParams& params = task.arguments.params;
    const auto address_of = [&](int step) {
      return loader.Queries().address +
             (step * kWarpSize + Lane()) * kChunkBytes;
    };
    const auto load = [&](int row, int step) -> uint2 {
      const int64_t offset = task.QueryOffset(row);
      if (offset < 0 || 16 * step >= params.cache.shape.head_dim) return {};
      const T* const from = static_cast<const T*>(params.q.data) + offset;
      return reinterpret_cast<const uint2*>(from)[4 * step + Lane() % 4];
    };
    static_assert(Tiling::kSteps % Tiling::kWarps == 0);
#pragma unroll
    for (int first = 0; first < Tiling::kSteps; first += Tiling::kWarps) {
      const int step = first + threadIdx.x / kWarpSize;
      const uint2 top = load(Lane() / 4, step);
      const uint2 bottom = load(8 + Lane() / 4, step);
      StoreChunk(address_of(step), {top.x, bottom.x, top.y, bottom.y});
    }
    __syncthreads();
#pragma unroll
    for (int step = 0; step < Tiling::kSteps; ++step) {
      const uint4 fragment = LoadChunk(address_of(step));
      queries_[step][0] = fragment.x;
      queries_[step][1] = fragment.y;
      queries_[step][2] = fragment.z;
      queries_[step][3] = fragment.w;
    }
  }

  __device__ void DotKeys(typename Tiling::KvTile keys,
                          typename Rows::Logits& logits) const {
    const int key = Rows::FirstKey() + Lane() / 16 * 8 + Lane() % 8;
#pragma unroll
    for (int step = 0; step < Tiling::kSteps; step += 2) {
#pragma unroll
      for (int n = 0; n < 2 * Rows::kKeyTiles; n += 2) {
        uint32_t k[4];
        LoadMatrices(keys.AtStep(key, Lane() / 8 % 2, step / 2, n), k);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          MultiplyAdd<T>(queries_[step + i % 2], WidenFp8Pair<T, 0, 1>(k[i]),
                         WidenFp8Pair<T, 2, 3>(k[i]), logits[0][n + i / 2]);
        }
      }
    }
  }

  // Of each pair of tiles in `sums`, the first gets the even columns of the 16.
  static __device__ void AddValues(typename Tiling::KvTile values,
                                   const typename Rows::Weights& weights,
                                   typename Rows::Sums& sums) {
    const int key = Rows::FirstKey() + Lane() % 16;
#pragma unroll
    for (int n = 0; n < Rows::kKeyTiles; ++n) {
#pragma unroll
      for (int tile = 0; tile < 2 * Tiling::kSteps; tile += 4) {
        uint32_t v[4];
        LoadMatricesTransposed(values.AtStep(key, Lane() / 16, tile / 4, 2 * n),
                               v);
#pragma unroll
        for (int i = 0; i < 4; i += 2) {
          MultiplyAdd<T>(weights[0][n], WidenFp8Pair<T, 0, 2>(v[i]),
                         WidenFp8Pair<T, 0, 2>(v[i + 1]), sums[0][tile + i]);
          MultiplyAdd<T>(weights[0][n], WidenFp8Pair<T, 1, 3>(v[i]),
                         WidenFp8Pair<T, 1, 3>(v[i + 1]),
                         sums[0][tile + i + 1]);
        }
      }
    }
  }

 private:
  static __device__ int Lane() { return threadIdx.x % kWarpSize; }

  uint32_t queries_[Tiling::kSteps][4];
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_PRODUCTS_CUH_
