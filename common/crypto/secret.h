#ifndef QUIRE_COMMON_CRYPTO_SECRET_H_
#define QUIRE_COMMON_CRYPTO_SECRET_H_

#include <string>

#include "absl/status/statusor.h"

namespace quire {

// Where a secret that travels in a header may be found. An empty `value` or
// `file` was not given.
struct SecretSources {
  std::string flag;  // Of `value`. That of `file` ends with "-file".
  std::string value;
  std::string file;
  std::string variable;  // Of the environment; read if neither was given.
};

// The secret without the white space around it, or empty if no source has one.
// It is an error to give both a value and a file, or a secret that is blank or
// that no header could carry. Errors name the source and never quote it.
absl::StatusOr<std::string> ReadSecret(const SecretSources& sources);

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_SECRET_H_
