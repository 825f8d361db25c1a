// A server stores only a secret's digest, and checks what peers present against
// it.

#ifndef QUIRE_COMMON_CRYPTO_SECRET_DIGEST_H_
#define QUIRE_COMMON_CRYPTO_SECRET_DIGEST_H_

#include <string>
#include <string_view>

namespace quire {

std::string DigestOfSecret(std::string_view secret);

// Whether `presented` is the secret. The comparison takes constant time, so it
// reveals nothing about the secret, not even its length.
bool HasDigest(std::string_view presented, std::string_view digest);

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_SECRET_DIGEST_H_
