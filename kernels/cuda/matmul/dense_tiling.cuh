#ifndef QUIRE_KERNELS_CUDA_MATMUL_DENSE_TILING_CUH_
#define QUIRE_KERNELS_CUDA_MATMUL_DENSE_TILING_CUH_

#include <cstdint>

#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

// How a block of the dense product takes kRows rows of weights, for up to
// kTokens tokens. A stage holds kDepth columns of both.
//
// Weights are the first operand of mma, so that a band of 16 rows meets as few
// as 8 tokens, a strip. Warps share out the depth, in slices.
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
  static constexpr int kBands = kRows / 16;
  static constexpr int kStrips = kTokens / 8;

  // The threads copy kCopyRows rows of a stage at a time.
  static constexpr int kRowChunks = kDepth / kChunkElements;
  static constexpr int kCopyRows = kThreads / kRowChunks;
  __device__ static int CopyRow() { return threadIdx.x / kRowChunks; }
  __device__ static int CopyColumn() {
    return threadIdx.x % kRowChunks * kChunkElements;
  }

  // Where this thread's `copy`th chunk goes.
  template <int kTileRows>
  __device__ static uint32_t CopyTarget(SharedTile<kTileRows> tile, int copy) {
    const int chunk = threadIdx.x % kRowChunks;
    const int row = copy * kCopyRows;
    return tile.At(row % 8 + CopyRow(), chunk % kPanelChunks,
                   chunk / kPanelChunks, row / 8);
  }

  // One of the four chunks that a row has in a slice.
  template <int kTileRows>
  __device__ static uint32_t InSlice(SharedTile<kTileRows> tile, int slice,
                                     int chunk, int row, int eights) {
    return tile.At(row, slice % 2 * 4 + chunk, slice / 2, eights);
  }
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_DENSE_TILING_CUH_
