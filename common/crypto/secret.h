#ifndef QUIRE_COMMON_CRYPTO_SECRET_H_
#define QUIRE_COMMON_CRYPTO_SECRET_H_

#include <string>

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

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_SECRET_H_
