#ifndef QUIRE_TESTS_KERNELS_VARIANTS_RANDOM_CASE_H_
#define QUIRE_TESTS_KERNELS_VARIANTS_RANDOM_CASE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "tests/kernels/variants/variant_case.h"

namespace quire::kernels {

// The standard deviation of a drawn case's scale * q . k, at most.
inline constexpr float kLogitSpread = 2;

// A valid case for a back end with these rules. Its q, k and v are exact in
// bf16 and f16, and k and v lie within [-1, 1].
VariantCase DrawCase(uint32_t seed, const AttentionRules& rules);

// Likewise, with small heads, and sequences whose beginnings are equal: in two
// families, with prefixes of prefixes.
VariantCase DrawCaseWithPrefixes(uint32_t seed, const AttentionRules& rules);

// The names of the variants that a case uses. They combine freely, except that
// "sigmoid" goes with neither "sinks" nor "lse".
std::vector<std::string> VariantsOf(const VariantCase& test);
// The names of its other properties that some case should have.
std::vector<std::string> TraitsOf(const VariantCase& test);

std::string Describe(const VariantCase& test);

}  // namespace quire::kernels

#endif  // QUIRE_TESTS_KERNELS_VARIANTS_RANDOM_CASE_H_
