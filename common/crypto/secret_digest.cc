#include "common/crypto/secret_digest.h"

#include <openssl/crypto.h>

#include "common/crypto/sha256.h"

namespace quire {

std::string DigestOfSecret(std::string_view secret) {
  Sha256 digest;
  digest.Add(secret);
  return digest.Finish();
}

bool HasDigest(std::string_view presented, std::string_view digest) {
  const std::string actual = DigestOfSecret(presented);
  return actual.size() == digest.size() &&
         CRYPTO_memcmp(actual.data(), digest.data(), digest.size()) == 0;
}

}  // namespace quire
