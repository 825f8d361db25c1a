#ifndef QUIRE_COMMON_CRYPTO_SECRET_H_
#define QUIRE_COMMON_CRYPTO_SECRET_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace quire {

// The places that can supply a secret, such as an API key. An empty `value` or
// `file` means that its flag was not given.
struct SecretSources {
  std::string flag;  // The flag for `value`. The flag for `file` adds "-file".
  std::string value;
  std::string file;
  std::string variable;  // The environment variable to fall back on.
};

// Returns the trimmed secret, or an empty string if no source has one.
// It is an error to give both a value and a file, or a secret that is blank or
// that an HTTP header could not carry. Errors name the source and never quote
// it.
absl::StatusOr<std::string> ReadSecret(const SecretSources& sources);

struct ListedSecret {
  int line = 1;
  std::string secret;
};

// As ReadSecret, but the file may list a secret on each line, and none is
// returned if no source has one. Blank lines are skipped, and so are comments,
// which begin with "#" and a space. Unless the file has only one line, a secret
// must not begin with "#" or hold a space, since it may have been meant as a
// comment. Errors name the line.
absl::StatusOr<std::vector<ListedSecret>> ReadSecrets(
    const SecretSources& sources);

inline constexpr char kWorkerSecretVariable[] = "QUIRE_WORKER_SECRET";

// Reads the secret that a worker presents to join: from `file`, the value of
// --worker-secret-file, or else from the environment. Empty if neither has it.
inline absl::StatusOr<std::string> ReadWorkerSecret(const std::string& file) {
  return ReadSecret({.flag = "--worker-secret",
                     .file = file,
                     .variable = kWorkerSecretVariable});
}

// A server stores only a secret's Sha256(). Returns whether `presented` is the
// secret with that digest. The comparison takes constant time, so it reveals
// nothing about the secret, not even its length.
bool HasDigest(std::string_view presented, std::string_view digest);

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_SECRET_H_
