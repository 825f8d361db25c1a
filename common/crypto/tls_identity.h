#ifndef QUIRE_COMMON_CRYPTO_TLS_IDENTITY_H_
#define QUIRE_COMMON_CRYPTO_TLS_IDENTITY_H_

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quire {

// A TLS server's certificate chain and private key, both as PEM text.
struct TlsIdentity {
  // Returns nothing if both names are empty. Checks that the files hold a
  // certificate and its unencrypted key. Errors name the file and its flag,
  // which is `flag_prefix` followed by "-cert" or "-key".
  static absl::StatusOr<std::optional<TlsIdentity>> Load(
      const std::string& cert_file, const std::string& key_file,
      std::string_view flag_prefix = "--tls");

  std::string certificate_chain;
  std::string private_key;
};

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_TLS_IDENTITY_H_
