#include "kernels/cpu/simd_target.h"

#include <string>

#include "common/status.h"
#include "hwy/targets.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace quire::kernels {
namespace {

#if HWY_ARCH_X86
// Not every compiler's __builtin_cpu_supports() knows AVX-VNNI.
bool HasAvxVnni() {
  unsigned eax = 0;
  unsigned unused = 0;
  return __get_cpuid_count(7, 1, &eax, &unused, &unused, &unused) != 0 &&
         (eax & bit_AVXVNNI) != 0;
}
#endif

}  // namespace

std::string_view NameOf(SimdTarget target) {
  // In the order of SimdTarget.
  constexpr std::string_view kNames[] = {"portable", "neon", "avx2", "avx512",
                                         "avx512_bf16"};
  return kNames[static_cast<int>(target)];
}

std::vector<SimdTarget> SupportedSimdTargets() {
  std::vector<SimdTarget> targets;
#if HWY_ARCH_X86
  const int64_t supported = hwy::SupportedTargets() & HWY_TARGETS;
  if ((supported & HWY_AVX3) != 0) {
    if (__builtin_cpu_supports("avx512bf16")) {
      targets.push_back(SimdTarget::kAvx512Bf16);
    }
    targets.push_back(SimdTarget::kAvx512);
  }
  if ((supported & HWY_AVX2) != 0) targets.push_back(SimdTarget::kAvx2);
#endif
  targets.push_back(HWY_ARCH_ARM_A64 ? SimdTarget::kNeon
                                     : SimdTarget::kPortable);
  return targets;
}

absl::StatusOr<SimdTarget> ChooseSimdTarget(std::string_view name) {
  std::string choices = "auto";
  for (const SimdTarget target : SupportedSimdTargets()) {
    if (name == "auto" || name == NameOf(target)) return target;
    choices += fmt::format(", {}", NameOf(target));
  }
  return InvalidArgument("this processor has no SIMD target '{}'; it has {}",
                         name, choices);
}

Int8Products FastestInt8Products([[maybe_unused]] SimdTarget target) {
#if HWY_ARCH_X86
  if (target == SimdTarget::kPortable) return Int8Products::kPlain;
  if (target == SimdTarget::kAvx2 ? HasAvxVnni()
                                  : __builtin_cpu_supports("avx512vnni")) {
    return Int8Products::kVnni;
  }
#endif
  return Int8Products::kPlain;
}

}  // namespace quire::kernels
