#ifndef QUIRE_KERNELS_CUDA_MATMUL_DENSE_TILING_CUH_
#define QUIRE_KERNELS_CUDA_MATMUL_DENSE_TILING_CUH_

#include <cstdint>

#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

// How a block of the dense GEMM multiplies kRows rows of weights by up to
// kTokens tokens. A pipeline stage holds kDepth columns of both.
//
// Weights are mma's first operand, so an M tile is 16 rows of weights and an N
// tile is only 8 tokens. The warps split the depth, in slices.
template <int kTokenCount>
struct DenseTiling {
  static constexpr int kTokens = kTokenCount;
  static constexpr int kRows = 32;
  static constexpr int kDepth = 256;
  static constexpr int kStages = 4;

  // These two decide the order of summation.
  static constexpr int kWarps = 4;
  static constexpr int kSliceColumns = 32;

  static constexpr int kThreads = kWarps * kWarpSize;
  static constexpr int kPairs = kRows / 2;
  static constexpr int kMTiles = kRows / 16;
  static constexpr int kNTiles = kTokens / 8;

  // The threads copy kCopyRows rows of a stage at a time.
  static constexpr int kRowChunks = kDepth / kChunkElements;
  static constexpr int kCopyRows = kThreads / kRowChunks;
  __device__ static int CopyRow() { return threadIdx.x / kRowChunks; }
  __device__ static int CopyColumn() {
    return threadIdx.x % kRowChunks * kChunkElements;
  }

  // Returns the shared-memory address of this thread's `copy`th chunk.
  template <int kTileRows>
  __device__ static uint32_t CopyTarget(SharedTile<kTileRows> tile, int copy) {
    const int chunk = threadIdx.x % kRowChunks;
    const int row = copy * kCopyRows;
    return tile.At(row % 8 + CopyRow(), chunk % kPanelChunks,
                   chunk / kPanelChunks, row / 8);
  }

  // Returns the address of one of the four chunks that a row has in a slice.
  template <int kTileRows>
  __device__ static uint32_t InSlice(SharedTile<kTileRows> tile, int slice,
                                     int chunk, int row, int row_groups) {
    return tile.At(row, slice % 2 * 4 + chunk, slice / 2, row_groups);
  }
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_DENSE_TILING_CUH_
