#ifndef QUIRE_COMMON_CRYPTO_CONTENT_HASH_H_
#define QUIRE_COMMON_CRYPTO_CONTENT_HASH_H_

#include <string>
#include <string_view>

namespace quire {

inline constexpr size_t kContentHashDigits = 32;

// Returns the XXH3-128 hash in lower-case hex. The hash runs at the speed of
// memory. It detects accidental differences, but not deliberate collisions.
std::string ContentHash(std::string_view bytes);

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_CONTENT_HASH_H_
