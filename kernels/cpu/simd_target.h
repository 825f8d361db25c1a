#ifndef QUIRE_KERNELS_CPU_SIMD_TARGET_H_
#define QUIRE_KERNELS_CPU_SIMD_TARGET_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quire::kernels {

enum class SimdTarget { kPortable, kNeon, kAvx2, kAvx512, kAvx512Bf16 };

// Returns "portable", "neon", "avx2", "avx512" or "avx512_bf16".
std::string_view NameOf(SimdTarget target);

// Returns the targets that this processor supports, fastest first. Never empty.
std::vector<SimdTarget> SupportedSimdTargets();

// Returns the supported target called `name`, or the fastest for "auto".
absl::StatusOr<SimdTarget> ChooseSimdTarget(std::string_view name);

constexpr bool HasBf16Dot(SimdTarget target) {
  return target == SimdTarget::kAvx512Bf16;
}

// Whether matrix products use int8, and with which instructions. kPlain and
// kVnni give the same bits.
enum class Int8Products { kOff, kPlain, kVnni };

// Returns the fastest choice for `target`, which must be supported.
Int8Products FastestInt8Products(SimdTarget target);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_SIMD_TARGET_H_
