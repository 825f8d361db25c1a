// How a server keeps a secret, and checks what a peer shows.

#ifndef QUIRE_COMMON_CRYPTO_SECRET_DIGEST_H_
#define QUIRE_COMMON_CRYPTO_SECRET_DIGEST_H_

#include <string>
#include <string_view>

namespace quire {

std::string DigestOfSecret(std::string_view secret);

// The time it takes tells nothing about the secret, not even its length.
bool HasDigest(std::string_view shown, std::string_view digest);

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_SECRET_DIGEST_H_
