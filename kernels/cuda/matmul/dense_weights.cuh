// Moves the dense GEMM's weights from device memory to mma's operands. No other
// part of that kernel knows how weights are stored.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_DENSE_WEIGHTS_CUH_
#define QUIRE_KERNELS_CUDA_MATMUL_DENSE_WEIGHTS_CUH_

#include <cstdint>

#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

// Row-major weights of the activation type.
template <typename T, typename Tiling>
class PlainWeights {
 public:
  static constexpr int kStageBytes = Tiling::kRows * Tiling::kDepth * sizeof(T);

  // `matrix_row` maps a row of the tile to one of the matrix.
  template <typename MatrixRow>
  __device__ PlainWeights(const void* matrix, int depth, MatrixRow matrix_row)
      : depth_(depth) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const int64_t row = matrix_row(i * Tiling::kCopyRows + Tiling::CopyRow());
      rows_[i] = static_cast<const T*>(matrix) + row * depth;
    }
  }

  // Starts this thread's copies of the stage that begins at column `k`.
  __device__ void Copy(int k, uint32_t stage) const {
    const int column = k + Tiling::CopyColumn();
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      CopyChunkAsync(Tiling::CopyTarget(Tile{stage}, i), rows_[i] + column,
                     column < depth_);
    }
  }

  // Loads the two mma operands that an M tile has in a slice.
  __device__ static void Decode(uint32_t stage, int m_tile, int slice,
                                uint32_t (&operands)[2][4]) {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      LoadMatrices(Tiling::InSlice(Tile{stage}, slice, 2 * i + lane / 16,
                                   lane % 16, 2 * m_tile),
                   operands[i]);
    }
  }

 private:
  using Tile = SharedTile<Tiling::kRows>;
  static constexpr int kCopies = Tiling::kRows / Tiling::kCopyRows;

  const int depth_;
  const T* rows_[kCopies];
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_DENSE_WEIGHTS_CUH_
