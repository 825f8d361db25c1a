// The one operand order of the CPU back end.
//
// Every product here is out[r][c] = sum over k of left[r][k] * right[k][c],
// with c across SIMD lanes and k in order, so that no sum crosses lanes and an
// element's bits cannot depend on the tile that it falls in. The right operand
// is a panel, [depth, width]. In bf16, the elements of k and k + 1 are
// neighbours, as the bf16 dot product wants them; that also lets a shift or a
// mask widen them.

#ifndef QUIRE_KERNELS_CPU_MATMUL_PANEL_H_
#define QUIRE_KERNELS_CPU_MATMUL_PANEL_H_

#include <cstdint>
#include <type_traits>

#include "kernels/dtype.h"

namespace quire::kernels {

// Weights come in panels of this many outputs, and this many k at a time.
inline constexpr int kPanelWidth = 32;
inline constexpr int kDepthBlock = 32;

// Asks for a cache line that will soon be read. It goes to the second level,
// which has more slots for misses in flight than the first. Unless it is
// inlined at once, GCC finds that a call has no effect, and drops it.
[[gnu::always_inline]] inline void FetchLine(const void* address) {
  __builtin_prefetch(address, 0, 2);
}

// How many consecutive k of one column are neighbours.
constexpr int PanelRun(DType dtype) { return dtype == DType::kBf16 ? 2 : 1; }

constexpr int64_t PanelIndex(DType dtype, int width, int64_t k, int column) {
  const int run = PanelRun(dtype);
  const int64_t within_run = k & (run - 1);
  return (k - within_run) * width + column * run + within_run;
}

// What an element of `kDType` is kept in.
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

// Likewise for a cache, which may also be FP8.
template <typename Function>
decltype(auto) WithKvDType(DType dtype, Function function) {
  if (dtype == DType::kFp8) {
    return function(std::integral_constant<DType, DType::kFp8>());
  }
  return WithDType(dtype, function);
}

// FP8 is widened to its value divided by this, which costs least.
inline constexpr float kWidenedFp8Unit = 256;

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_PANEL_H_
