#ifndef QUIRE_COMMON_STEP_CACHE_SPEC_H_
#define QUIRE_COMMON_STEP_CACHE_SPEC_H_

#include <algorithm>
#include <compare>
#include <cstdint>

namespace quire {

// What a layer keeps of the tokens before the current one. Layers with equal
// specs can be in one cache group, which gives a sequence one block table.
struct CacheSpec {
  enum class Type {
    kFull,    // The KV of every token.
    kWindow,  // The KV of the last `window` tokens, the current one included.
  };

  static constexpr CacheSpec Full() { return {}; }
  static constexpr CacheSpec Window(int32_t tokens) {
    return {Type::kWindow, tokens};
  }

  bool is_window() const { return type == Type::kWindow; }

  // Returns the first position whose KV the token at `position` reads.
  int32_t FirstSeen(int32_t position) const {
    return is_window() ? std::max(0, position - window + 1) : 0;
  }

  auto operator<=>(const CacheSpec&) const = default;

  Type type = Type::kFull;
  int32_t window = 0;  // For kWindow only.
};

}  // namespace quire

#endif  // QUIRE_COMMON_STEP_CACHE_SPEC_H_
