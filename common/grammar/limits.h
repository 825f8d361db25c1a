// What a Checker allows a grammar, and so what rank 0 must be ready for.

#ifndef QUIRE_COMMON_GRAMMAR_LIMITS_H_
#define QUIRE_COMMON_GRAMMAR_LIMITS_H_

#include <cstddef>

namespace quire::grammar {

// While it is compiled. A chain of rules takes over a kilobyte of stack a rule.
inline constexpr size_t kMaxStackBytes = size_t{7} << 20;
inline constexpr size_t kMaxHeapBytes = size_t{128} << 20;

// The copy that each sequence gets.
inline constexpr size_t kMaxMatcherBytes = size_t{8} << 20;

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_LIMITS_H_
