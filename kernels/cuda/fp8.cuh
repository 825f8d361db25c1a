// FP8 (e4m3) conversions by bit manipulation, since sm_80 has no instructions
// for them. Later chips run the same code, so one test covers all.

#ifndef QUIRE_KERNELS_CUDA_FP8_CUH_
#define QUIRE_KERNELS_CUDA_FP8_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/device.cuh"
#include "kernels/dtype.h"

namespace quire::kernels::cuda {

// The device's version of FloatToFp8().
__device__ inline uint32_t RoundToFp8(float value) {
  const float magnitude = fminf(fabsf(value), kMaxFp8);
  const uint32_t rebiased = __float_as_uint(magnitude) - ((127 - 7) << 23);
  const uint32_t normal = (rebiased + 0x7FFFF + (rebiased >> 20 & 1)) >> 20;
  // The ulp of this sum is FP8's smallest subnormal, so the addition rounds.
  const uint32_t subnormal =
      __float_as_uint(__fadd_rn(magnitude, 0x1p14F)) & 0xF;
  const uint32_t bits = isnan(value)          ? 0x7F
                        : magnitude < 0x1p-6F ? subnormal
                                              : normal;
  return (__float_as_uint(value) >> 24 & 0x80) | bits;
}

// Widens bytes kLow and kHigh of `four` to a pair of T. Every number converts
// exactly, but NaN becomes finite.
template <typename T, int kLow, int kHigh>
__device__ uint32_t WidenFp8Pair(uint32_t four) {
  // Sign-extend each byte into its own 16-bit half.
  uint32_t halves;
  asm("prmt.b32 %0, %1, 0, %2;"
      : "=r"(halves)
      : "r"(four), "n"(0x8080 + 0x11 * kLow + 0x1100 * kHigh));
  // Shift the fields into T's positions, and multiply to fix the exponent bias.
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

// Widens eight FP8 numbers.
template <typename T>
__device__ uint4 WidenFp8(uint32_t low, uint32_t high) {
  return {WidenFp8Pair<T, 0, 1>(low), WidenFp8Pair<T, 2, 3>(low),
          WidenFp8Pair<T, 0, 1>(high), WidenFp8Pair<T, 2, 3>(high)};
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_FP8_CUH_
