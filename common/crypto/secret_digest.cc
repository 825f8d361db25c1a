#include "common/crypto/secret_digest.h"

#include <openssl/crypto.h>

#include "common/crypto/digest.h"

namespace quire {

std::string DigestOfSecret(std::string_view secret) { return Sha256(secret); }

bool HasDigest(std::string_view presented, std::string_view digest) {
  const std::string actual = DigestOfSecret(presented);
  return actual.size() == digest.size() &&
         CRYPTO_memcmp(actual.data(), digest.data(), digest.size()) == 0;
}

}  // namespace quire
