// Hopper's asynchronous matrix products (wgmma), issued by a warpgroup of four
// warps. They read their right operand directly from a SharedTile.

#ifndef QUIRE_KERNELS_CUDA_WGMMA_CUH_
#define QUIRE_KERNELS_CUDA_WGMMA_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

inline constexpr int kWarpgroupSize = 4 * kWarpSize;

// The hardware swizzles by address, in a pattern with this period in bytes.
inline constexpr int kWgmmaTileAlignment = 1024;

// Returns the wgmma matrix descriptor for `tile`, from byte `offset` on.
template <int kRows>
__device__ uint64_t Descriptor(SharedTile<kRows> tile, int offset) {
  constexpr uint64_t kPanelStride = SharedTile<kRows>::kPanelBytes / 16;
  constexpr uint64_t kEightRowStride = kWgmmaTileAlignment / 16;
  constexpr uint64_t kSwizzle128 = 1;
  const uint32_t low =
      (tile.address & 0x3FFFF) / 16 + (offset / 16 + (kPanelStride << 16));
  return low | kEightRowStride << 32 | kSwizzle128 << 62;
}

// These describe the tile's `step`th 16 columns, or its `step`th 16 rows.

template <int kRows>
__device__ uint64_t ColumnStep(SharedTile<kRows> tile, int step) {
  return Descriptor(tile, step / 4 * SharedTile<kRows>::kPanelBytes +
                              step % 4 * 2 * kChunkBytes);
}

template <int kRows>
__device__ uint64_t RowStep(SharedTile<kRows> tile, int step) {
  return Descriptor(tile, step * 16 * SharedTile<kRows>::kRowBytes);
}

// Makes shared-memory stores and finished copies visible to wgmma. Call it
// before the barrier that hands them over.
__device__ inline void PublishToWgmma() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// Stops the compiler from moving uses of these registers across this point. It
// does not know that a wgmma owns them until WgmmaWait().
template <int kTiles>
__device__ void FenceRegisters(float (&sums)[kTiles][4]) {
#pragma unroll
  for (auto& tile : sums) {
    asm volatile(""
                 : "+f"(tile[0]), "+f"(tile[1]), "+f"(tile[2]),
                   "+f"(tile[3])::"memory");
  }
}

template <int kTiles>
__device__ void FenceRegisters(uint32_t (&operands)[kTiles][4]) {
#pragma unroll
  for (auto& tile : operands) {
    asm volatile(""
                 : "+r"(tile[0]), "+r"(tile[1]), "+r"(tile[2]),
                   "+r"(tile[3])::"memory");
  }
}

// Must come between writing a wgmma's registers and starting it.
__device__ inline void WgmmaFence() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void WgmmaCommit() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for this warp's wgmma operations, except its latest kGroups groups.
template <int kGroups>
__device__ void WgmmaWait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kGroups) : "memory");
}

#define QUIRE_TILE(i) \
  "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define QUIRE_EIGHT_TILES(i)                                              \
  QUIRE_TILE(i), QUIRE_TILE(i + 1), QUIRE_TILE(i + 2), QUIRE_TILE(i + 3), \
      QUIRE_TILE(i + 4), QUIRE_TILE(i + 5), QUIRE_TILE(i + 6),            \
      QUIRE_TILE(i + 7)
#define QUIRE_FIRST_SUMS                                                   \
  "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, " \
  "%16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, " \
  "%30, %31"
#define QUIRE_OPERANDS                                                \
  "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{adds}), \
      "n"(int{kRowSteps})
#define QUIRE_WGMMA_64(type)                                                   \
  asm volatile(                                                                \
      "{ .reg .pred adds; setp.ne.b32 adds, %37, 0;\n"                         \
      "wgmma.mma_async.sync.aligned.m64n64k16.f32." type "." type              \
      " {" QUIRE_FIRST_SUMS "}, {%32, %33, %34, %35}, %36, adds, 1, 1, %38; }" \
      : QUIRE_EIGHT_TILES(0)                                                   \
      : QUIRE_OPERANDS)
#define QUIRE_WGMMA_128(type)                                               \
  asm volatile(                                                             \
      "{ .reg .pred adds; setp.ne.b32 adds, %69, 0;\n"                      \
      "wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type          \
      " {" QUIRE_FIRST_SUMS                                                 \
      ", %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, " \
      "%45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, "   \
      "%58, %59, %60, %61, %62, %63}, {%64, %65, %66, %67}, %68, adds, 1, " \
      "1, %70; }"                                                           \
      : QUIRE_EIGHT_TILES(0), QUIRE_EIGHT_TILES(8)                          \
      : QUIRE_OPERANDS)

// Starts sums[64 x 8 kTiles] = a[64 x 16] * b, accumulating if `adds`. Each
// warp has 16 rows of `a` and `sums`, laid out as for MultiplyAdd(). `b` is a
// RowStep() if kRowSteps, or else a ColumnStep(), which is read transposed.
template <typename T, bool kRowSteps, int kTiles>
__device__ void WgmmaAsync(const uint32_t (&a)[4], uint64_t b, bool adds,
                           float (&sums)[kTiles][4]) {
  static_assert(kTiles == 8 || kTiles == 16);
  constexpr bool kHalf = std::is_same_v<T, __half>;
  if constexpr (kTiles == 8 && kHalf) QUIRE_WGMMA_64("f16");
  if constexpr (kTiles == 8 && !kHalf) QUIRE_WGMMA_64("bf16");
  if constexpr (kTiles == 16 && kHalf) QUIRE_WGMMA_128("f16");
  if constexpr (kTiles == 16 && !kHalf) QUIRE_WGMMA_128("bf16");
}

#undef QUIRE_WGMMA_128
#undef QUIRE_WGMMA_64
#undef QUIRE_OPERANDS
#undef QUIRE_FIRST_SUMS
#undef QUIRE_EIGHT_TILES
#undef QUIRE_TILE

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_WGMMA_CUH_
