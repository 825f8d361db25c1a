#ifndef QUIRE_KERNELS_CPU_SIMD_TARGET_H_
#define QUIRE_KERNELS_CPU_SIMD_TARGET_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quire::kernels {

enum class SimdTarget { kPortable, kNeon, kAvx2, kAvx512, kAvx512Bf16 };

// "portable", "neon", "avx2", "avx512" or "avx512_bf16".
std::string_view NameOf(SimdTarget target);

// Those that this processor runs, fastest first. Never empty.
std::vector<SimdTarget> SupportedSimdTargets();

// The supported target of that name; for "auto", the fastest.
absl::StatusOr<SimdTarget> ChooseSimdTarget(std::string_view name);

constexpr bool HasBf16Dot(SimdTarget target) {
  return target == SimdTarget::kAvx512Bf16;
}

// Whether matrix products are of 8-bit codes, and with which instructions.
// kPlain and kVnni give the same bits.
enum class Int8Products { kOff, kPlain, kVnni };

// The fastest that this processor has for a supported target.
Int8Products FastestInt8Products(SimdTarget target);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_SIMD_TARGET_H_
