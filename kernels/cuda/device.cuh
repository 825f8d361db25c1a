// Device functions that all kernels share.

#ifndef QUIRE_KERNELS_CUDA_DEVICE_CUH_
#define QUIRE_KERNELS_CUDA_DEVICE_CUH_

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <numbers>
#include <type_traits>

namespace quire::kernels::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

// Under programmatic dependent launch, waits for the preceding kernels to
// finish. Before this, a kernel may touch only memory that no kernel writes.
__device__ inline void WaitForPreviousKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// Lets the next kernel start, once every block has called this or ended.
__device__ inline void ReleaseNextKernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// The first statement of most kernels.
__device__ inline void FollowPreviousKernel() {
  WaitForPreviousKernel();
  ReleaseNextKernel();
}

// Rounds two numbers to T, which is __half or __nv_bfloat16.
template <typename T>
__device__ uint32_t PackPair(float low, float high) {
  uint32_t pair;
  if constexpr (std::is_same_v<T, __half>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

template <typename T>
__device__ float2 UnpackPair(uint32_t pair) {
  if constexpr (std::is_same_v<T, __half>) {
    return {__half2float(__ushort_as_half(pair)),
            __half2float(__ushort_as_half(pair >> 16))};
  } else {
    return {__uint_as_float(pair << 16), __uint_as_float(pair & 0xFFFF0000)};
  }
}

// 1 / x, to an ulp, with subnormals flushed to zero.
__device__ inline float Reciprocal(float x) {
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// 2^x, to about two ulps, with subnormal results flushed to zero.
__device__ inline float Exp2(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// tanh, to a few parts in a million. tanh.approx has only 11 bits, which under
// a soft cap of 50 would change an attention weight by 2%.
__device__ inline float Tanh(float x) {
  const float square = x * x;
  const float series = fmaf(x * square, fmaf(square, 2.0F / 15, -1.0F / 3), x);
  const float power = Exp2(x * (2 * std::numbers::log2e_v<float>));
  return square < 1.0F / 64 ? series : fmaf(Reciprocal(power + 1), -2, 1);
}

// These reduce each aligned group of kLanes lanes. All get the same bits.

template <int kLanes = kWarpSize>
__device__ float LaneSum(float x) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2)
    x += __shfl_xor_sync(kAllLanes, x, step);
  return x;
}

template <int kLanes = kWarpSize>
__device__ float LaneMax(float x) {
#pragma unroll
  for (int step = kLanes / 2; step > 0; step /= 2) {
    x = fmaxf(x, __shfl_xor_sync(kAllLanes, x, step));
  }
  return x;
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_DEVICE_CUH_
