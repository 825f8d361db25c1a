#ifndef QUIRE_COMMON_CRYPTO_WORKER_SECRET_H_
#define QUIRE_COMMON_CRYPTO_WORKER_SECRET_H_

#include <string>

#include "common/crypto/secret.h"

namespace quire {

inline constexpr char kWorkerSecretVariable[] = "QUIRE_WORKER_SECRET";

// Reads the secret that a worker presents to join: from `file`, the value of
// --worker-secret-file, or else from the environment. Empty if neither has it.
inline absl::StatusOr<std::string> ReadWorkerSecret(const std::string& file) {
  return ReadSecret({.flag = "--worker-secret",
                     .file = file,
                     .variable = kWorkerSecretVariable});
}

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_WORKER_SECRET_H_
