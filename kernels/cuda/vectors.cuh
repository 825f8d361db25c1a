// Vectors of adjacent elements, which one thread moves with wide accesses and
// computes on in fp32. A kernel that uses them is instantiated twice: for
// aligned views, and with one-element vectors for all others.

#ifndef QUIRE_KERNELS_CUDA_VECTORS_CUH_
#define QUIRE_KERNELS_CUDA_VECTORS_CUH_

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "common/rounding.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launcher.h"
#include "kernels/views.h"

namespace quire::kernels::cuda {

inline constexpr int kWidestAccess = 16;

// The type that moves kBytes in the fewest instructions.
template <int kBytes>
using WordFor = std::conditional_t<
    kBytes >= kWidestAccess, uint4,
    std::conditional_t<kBytes == 8, uint2,
                       std::conditional_t<kBytes == 4, uint32_t, uint16_t>>>;

template <typename T, int kSize>
struct Vector {
  using Word = WordFor<kSize * sizeof(T)>;
  static constexpr int kWords = kSize * sizeof(T) / sizeof(Word);

  __device__ static Vector Load(const T* from) {
    Word words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      words[i] = reinterpret_cast<const Word*>(from)[i];
    }
    Vector vector;
    memcpy(static_cast<void*>(vector.elements), words, sizeof(words));
    return vector;
  }

  __device__ void Store(T* to) const {
    Word words[kWords];
    memcpy(words, elements, sizeof(words));
#pragma unroll
    for (int i = 0; i < kWords; ++i) reinterpret_cast<Word*>(to)[i] = words[i];
  }

  // Rounds to nearest even.
  template <typename To>
  __device__ Vector<To, kSize> As() const {
    Vector<To, kSize> result;
    if constexpr (sizeof(To) < sizeof(T) && kSize % 2 == 0) {
#pragma unroll
      for (int i = 0; i < kSize; i += 2) {
        const uint32_t pair = PackPair<To>(elements[i], elements[i + 1]);
        memcpy(static_cast<void*>(&result[i]), &pair, sizeof(pair));
      }
    } else {
#pragma unroll
      for (int i = 0; i < kSize; ++i) result[i] = static_cast<To>(elements[i]);
    }
    return result;
  }

  __device__ T& operator[](int i) { return elements[i]; }
  __device__ const T& operator[](int i) const { return elements[i]; }

  T elements[kSize];
};

template <int kSize>
using Floats = Vector<float, kSize>;

template <int kSize, typename T>
__device__ Floats<kSize> LoadFloats(const T* from) {
  return Vector<T, kSize>::Load(from).template As<float>();
}

template <int kSize, typename T>
__device__ void StoreFloats(const Floats<kSize>& values, T* to) {
  values.template As<T>().Store(to);
}

template <typename T>
__device__ T* RowOf(const MatrixView& view, int64_t row) {
  return static_cast<T*>(view.data) + row * view.stride;
}

// Returns whether an operand is absent, or divides into aligned vectors of
// `size` elements.

inline bool HasVectors(int size, const MatrixView& view) {
  const int alignment = std::min(size * SizeOf(view.dtype), kWidestAccess);
  return view.data == nullptr ||
         (reinterpret_cast<uintptr_t>(view.data) % alignment == 0 &&
          view.cols % size == 0 && view.stride % size == 0);
}

inline bool HasVectors(int size, const float* array) {
  return HasVectors(size, MatrixView{.data = const_cast<float*>(array)});
}

template <typename... Operands>
bool AllHaveVectors(int size, const Operands&... operands) {
  return (HasVectors(size, operands) && ...);
}

// Calls `use` with a value of the activation type, bf16 or f16, that `dtype`
// names.
template <typename Use>
void WithActivationType(DType dtype, Use use) {
  if (dtype == DType::kF16) {
    use(__half());
  } else {
    use(__nv_bfloat16());
  }
}

// Returns a grid with one thread per item of each row, in whole warps. The row
// is blockIdx.x, and the item is ItemOfThread(), which may be past the end.
inline LaunchShape ThreadPerItem(int rows, int items) {
  const int threads = std::clamp(RoundUp(items, kWarpSize), kWarpSize, 256);
  return {dim3(rows, DivideUp(items, threads)), threads};
}

__device__ inline int ItemOfThread() {
  return blockIdx.y * blockDim.x + threadIdx.x;
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_VECTORS_CUH_
