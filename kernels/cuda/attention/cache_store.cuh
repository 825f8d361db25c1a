#ifndef QUIRE_KERNELS_CUDA_ATTENTION_CACHE_STORE_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_CACHE_STORE_CUH_

#include <cstdint>

#include "kernels/cuda/fp8.cuh"
#include "kernels/cuda/vectors.cuh"
#include "kernels/kv_range.h"

namespace quire::kernels::cuda {

// Stores all or part of a head, either as T or as FP8 divided by a scale.
template <typename T>
struct HeadTarget {
  // `offset` counts elements of `dtype` from `base`.
  static __device__ HeadTarget At(void* base, DType dtype, int64_t offset,
                                  float scale, uint64_t* saturated = nullptr) {
    if (dtype != DType::kFp8) {
      return {static_cast<T*>(base) + offset, 0, saturated};
    }
    return {static_cast<uint8_t*>(base) + offset, scale, saturated};
  }

  template <int kSize>
  __device__ void Store(Floats<kSize> values, int column) const {
    if (fp8_scale == 0) {
      if constexpr (std::is_same_v<T, __half>) {
        ReplaceBeyond(kMaxRoundedToF16, NAN, values);
      }
      StoreFloats(values, static_cast<T*>(data) + column);
      return;
    }
    static_assert(kSize == 1 || kSize == 8);
    using Bytes = std::conditional_t<kSize == 8, uint64_t, uint8_t>;
#pragma unroll
    for (int i = 0; i < kSize; ++i) values[i] = __fdiv_rn(values[i], fp8_scale);
    ReplaceBeyond(kMaxFp8, kMaxFp8, values);
    Bytes bytes = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      bytes |= uint64_t{RoundToFp8(values[i])} << 8 * i;
    }
    *reinterpret_cast<Bytes*>(static_cast<uint8_t*>(data) + column) = bytes;
  }

  // If `saturated` is set, counts the values beyond `range` there, and replaces
  // them by `magnitude` with their sign.
  template <int kSize>
  __device__ void ReplaceBeyond(float range, float magnitude,
                                Floats<kSize>& values) const {
    if (saturated == nullptr) return;
    unsigned count = 0;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      if (fabsf(values[i]) > range) {
        ++count;
        values[i] = values[i] < 0 ? -magnitude : magnitude;
      }
    }
    if (count > 0) {
      atomicAdd(reinterpret_cast<unsigned long long*>(saturated), count);
    }
  }

  void* data = nullptr;
  float fp8_scale = 0;            // 0 if the target holds T.
  uint64_t* saturated = nullptr;  // As in RopeStoreParams.
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_CACHE_STORE_CUH_
