// Selects one of the versions of a function that Highway's foreach_target.h
// compiled. Highway's own dispatch is process-wide, but tests need every target
// in one process. Include this after hwy/highway.h.

#ifndef QUIRE_KERNELS_CPU_SIMD_DISPATCH_H_
#define QUIRE_KERNELS_CPU_SIMD_DISPATCH_H_

#include "hwy/highway.h"
#include "kernels/cpu/simd_target.h"

namespace quire::kernels {

// A version that this architecture lacks is nullptr.
template <typename Function>
Function* SelectVersion(SimdTarget target, Function* baseline,
                        decltype(baseline) avx2, decltype(baseline) avx512) {
  if (target == SimdTarget::kAvx2) return avx2;
  const bool wide =
      target == SimdTarget::kAvx512 || target == SimdTarget::kAvx512Bf16;
  return wide ? avx512 : baseline;  // On Arm, NEON is the baseline.
}

}  // namespace quire::kernels

// A pointer to `function`, as compiled for a supported `target`.
#define QUIRE_SIMD_FUNCTION(target, function)                             \
  ::quire::kernels::SelectVersion(target, &HWY_STATIC_DISPATCH(function), \
                                  HWY_CHOOSE_AVX2(function),              \
                                  HWY_CHOOSE_AVX3(function))

#endif  // QUIRE_KERNELS_CPU_SIMD_DISPATCH_H_
