// FP8 (e4m3) conversions. sm_80 has no instruction for them, so they work on
// bits; later chips run the same code, and so the same that is tested.

#ifndef QUIRE_KERNELS_CUDA_FP8_CUH_
#define QUIRE_KERNELS_CUDA_FP8_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/device.cuh"
#include "kernels/dtype.h"

namespace quire::kernels::cuda {

// As FloatToFp8().
__device__ inline uint32_t RoundToFp8(float value) {
  const float magnitude = fminf(fabsf(value), kMaxFp8);
  const uint32_t rebiased = __float_as_uint(magnitude) - ((127 - 7) << 23);
  const uint32_t normal = (rebiased + 0x7FFFF + (rebiased >> 20 & 1)) >> 20;
  // The last bit of this sum is worth FP8's least step, so adding rounds.
  const uint32_t subnormal =
      __float_as_uint(__fadd_rn(magnitude, 0x1p14F)) & 0xF;
  const uint32_t bits = isnan(value)          ? 0x7F
                        : magnitude < 0x1p-6F ? subnormal
                                              : normal;
  return (__float_as_uint(value) >> 24 & 0x80) | bits;
}

// Two bytes of `four` as a pair of T. It is exact for every number; NaN comes
// out finite.
template <typename T, int kLow, int kHigh>
__device__ uint32_t WidenFp8Pair(uint32_t four) {
  // Each byte goes to a half of its own, with its sign extended.
  uint32_t halves;
  asm("prmt.b32 %0, %1, 0, %2;"
      : "=r"(halves)
      : "r"(four), "n"(0x8080 + 0x11 * kLow + 0x1100 * kHigh));
  // With the fields moved to T's, a product makes up for the exponents' biases.
  uint32_t pair;
  if constexpr (std::is_same_v<T, __half>) {
    constexpr uint32_t kTwoTo8 = 0x5C005C00;
    asm("mul.f16x2 %0, %1, %2;"
        : "=r"(pair)
        : "r"(halves << 7 & 0xBF80BF80), "r"(kTwoTo8));
  } else {
    constexpr uint32_t kTwoTo120 = 0x7B807B80;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;"  // sm_80 has no mul.bf16x2.
        : "=r"(pair)
        : "r"(halves << 4 & 0x87F087F0), "r"(kTwoTo120), "r"(0));
  }
  return pair;
}

// Eight numbers.
template <typename T>
__device__ uint4 WidenFp8(uint32_t low, uint32_t high) {
  return {WidenFp8Pair<T, 0, 1>(low), WidenFp8Pair<T, 2, 3>(low),
          WidenFp8Pair<T, 0, 1>(high), WidenFp8Pair<T, 2, 3>(high)};
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_FP8_CUH_
