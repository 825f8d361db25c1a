// Tiles of 16-bit elements in shared memory, and the instructions that fill and
// multiply them.

#ifndef QUIRE_KERNELS_CUDA_TENSOR_CORES_CUH_
#define QUIRE_KERNELS_CUDA_TENSOR_CORES_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/device.cuh"

namespace quire::kernels::cuda {

// A chunk is what one thread copies at a time, and one row for ldmatrix.
inline constexpr int kChunkElements = 8;
inline constexpr int kChunkBytes = 16;
inline constexpr int kPanelChunks = 8;
inline constexpr int kPanelColumns = kPanelChunks * kChunkElements;

// A tile of kRows rows, cut into panels 128 bytes wide. Chunks are XOR-swizzled
// by row, so that neither a row nor a column of eight has bank conflicts.
template <int kRows>
struct SharedTile {
  static constexpr int kRowBytes = kPanelChunks * kChunkBytes;
  static constexpr int kPanelBytes = kRows * kRowBytes;

  // Returns the address of a chunk in row `row + 8 * row_groups`. Constant
  // parts of the arguments fold into the instruction's immediate offset.
  __device__ uint32_t At(int row, int chunk, int panel,
                         int row_groups = 0) const {
    return address + row * kRowBytes + (chunk ^ (row & 7)) * kChunkBytes +
           (panel * kPanelBytes + row_groups * 8 * kRowBytes);
  }

  // As At(), for chunk `half` (0 or 1) of columns [16 * step, 16 * step + 16).
  __device__ uint32_t AtStep(int row, int half, int step,
                             int row_groups) const {
    return At(row, step % 4 * 2 + half, step / 4, row_groups);
  }

  // Returns the part of this tile that starts at `panel`.
  __device__ SharedTile From(int panel) const {
    return {address + panel * kPanelBytes};
  }

  uint32_t address;  // A multiple of kRowBytes.
};

__device__ inline uint32_t SharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline uint4 LoadChunk(uint32_t shared) {
  return *static_cast<const uint4*>(__cvta_shared_to_generic(shared));
}

__device__ inline void StoreChunk(uint32_t shared, uint4 chunk) {
  *static_cast<uint4*>(__cvta_shared_to_generic(shared)) = chunk;
}

// Starts a cp.async. If not `valid`, it writes zeros and reads nothing.
__device__ inline void CopyChunkAsync(uint32_t shared, const void* global,
                                      bool valid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared),
               "l"(__cvta_generic_to_global(global)),
               "r"(valid ? kChunkBytes : 0)
               : "memory");
}

__device__ inline void CommitCopies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for this thread's copies, except its latest kGroups groups.
template <int kGroups>
__device__ void WaitForCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kGroups) : "memory");
}

// Loads four 8 x 8 matrices. Lanes 8m to 8m + 7 give matrix m's row addresses.
__device__ inline void LoadMatrices(uint32_t shared, uint32_t (&to)[4]) {
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
      : "r"(shared)
      : "memory");
}

__device__ inline void LoadMatricesTransposed(uint32_t shared,
                                              uint32_t (&to)[4]) {
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
      : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
      : "r"(shared)
      : "memory");
}

// sums[16 x 8] += a[16 x 16] * b[16 x 8]. A lane holds columns 2 * (lane % 4)
// and the next, of row lane / 4 and then of the row eight below.
template <typename T>
__device__ void MultiplyAdd(const uint32_t (&a)[4], uint32_t b0, uint32_t b1,
                            float (&sums)[4]) {
#define QUIRE_MMA(type)                                                 \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
      ".f32 "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])      \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, __half>) {
    QUIRE_MMA("f16");
  } else {
    QUIRE_MMA("bf16");
  }
#undef QUIRE_MMA
}

// Sums the warps' accumulators through `shared`, in a fixed order, so that all
// warps get the same bits. `shared` needs a barrier before it is reused.
template <int kM, int kN, int kWarps>
__device__ void SumAcrossWarps(float (&sums)[kM][kN][4],
                               float4 (&shared)[kWarps][kM * kN][kWarpSize]) {
  const int lane = threadIdx.x % kWarpSize;
#pragma unroll
  for (int i = 0; i < kM * kN; ++i) {
    const float* own = sums[i / kN][i % kN];
    shared[threadIdx.x / kWarpSize][i][lane] = {own[0], own[1], own[2], own[3]};
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kM * kN; ++i) {
    float4 sum = shared[0][i][lane];
#pragma unroll
    for (int warp = 1; warp < kWarps; ++warp) {
      const float4 part = shared[warp][i][lane];
      sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    }
    float* own = sums[i / kN][i % kN];
    own[0] = sum.x;
    own[1] = sum.y;
    own[2] = sum.z;
    own[3] = sum.w;
  }
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_TENSOR_CORES_CUH_
