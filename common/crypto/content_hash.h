#ifndef QUIRE_COMMON_CRYPTO_CONTENT_HASH_H_
#define QUIRE_COMMON_CRYPTO_CONTENT_HASH_H_

#include <string>
#include <string_view>

namespace quire {

inline constexpr size_t kContentHashDigits = 32;

// XXH3-128, in lower-case hex digits. It runs at the speed of memory, and
// tells apart contents that differ by accident, but not ones forged to collide.
std::string ContentHash(std::string_view bytes);

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_CONTENT_HASH_H_
