#ifndef QUIRE_COMMON_CRYPTO_SHA256_H_
#define QUIRE_COMMON_CRYPTO_SHA256_H_

#include "common/crypto/digest.h"

namespace quire {

class Sha256 : public Digest {
 public:
  Sha256() : Digest(Algorithm::kSha256) {}
};

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_SHA256_H_
