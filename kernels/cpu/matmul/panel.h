// The operand layout of every matrix product in the CPU back end.
//
// A product is out[r][c] = sum over k of left[r][k] * right[k][c], with c
// across SIMD lanes and k in order. No sum crosses lanes, so an element's bits
// cannot depend on its tile. The right operand is a panel, [depth, width]. In
// bf16, the elements of k and k + 1 are adjacent, as the bf16 dot product
// requires; that also lets a shift or a mask widen them.

#ifndef QUIRE_KERNELS_CPU_MATMUL_PANEL_H_
#define QUIRE_KERNELS_CPU_MATMUL_PANEL_H_

#include <cstdint>
#include <type_traits>

#include "kernels/dtype.h"

namespace quire::kernels {

// A panel of weights has kPanelWidth outputs, and a multiple of kDepthBlock k.
inline constexpr int kPanelWidth = 32;
inline constexpr int kDepthBlock = 32;

// Prefetches a cache line into L2, which can track more misses in flight than
// L1. Unless this is inlined early, GCC drops the call as having no effect.
[[gnu::always_inline]] inline void PrefetchLine(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

// Returns how many consecutive k of one column are adjacent in a panel.
constexpr int PanelRun(DType dtype) { return dtype == DType::kBf16 ? 2 : 1; }

constexpr int64_t PanelIndex(DType dtype, int width, int64_t k, int column) {
  const int run = PanelRun(dtype);
  const int64_t within_run = k & (run - 1);
  return (k - within_run) * width + column * run + within_run;
}

// The C++ type that stores an element of kDType.
template <DType kDType>
using Stored = std::conditional_t<
    kDType == DType::kF32, float,
    std::conditional_t<kDType == DType::kFp8, uint8_t, uint16_t>>;

// Calls `function` with a weight's `dtype` as a compile-time constant.
template <typename Function>
decltype(auto) WithDType(DType dtype, Function function) {
  if (dtype == DType::kF32) {
    return function(std::integral_constant<DType, DType::kF32>());
  }
  if (dtype == DType::kF16) {
    return function(std::integral_constant<DType, DType::kF16>());
  }
  return function(std::integral_constant<DType, DType::kBf16>());
}

// As WithDType(), for the type of a cache, which may also be FP8.
template <typename Function>
decltype(auto) WithKvDType(DType dtype, Function function) {
  if (dtype == DType::kFp8) {
    return function(std::integral_constant<DType, DType::kFp8>());
  }
  return WithDType(dtype, function);
}

// Widening FP8 gives its value divided by this, which saves an instruction.
inline constexpr float kWidenedFp8Unit = 256;

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_PANEL_H_
