// A client's credentials: its API key, and the TLS authorities that it trusts.

#ifndef QUIRE_CLI_CLIENT_ACCESS_H_
#define QUIRE_CLI_CLIENT_ACCESS_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/flags/command.h"

namespace quire::cli {

struct AccessFlags {
  // If both are empty, the key comes from QUIRE_API_KEY.
  std::string api_key;
  std::string api_key_file;
  bool tls = false;
  std::string tls_ca;  // A file. Implies `tls`.

  bool uses_tls() const { return tls || !tls_ca.empty(); }
};

FlagGroup FlagsOf(AccessFlags* flags);

struct Access {
  // Errors name the flag or variable, and never the key.
  static absl::StatusOr<Access> Load(const AccessFlags& flags);

  std::string api_key;  // Safe in a header. Empty for none.
  bool tls = false;
  std::string authorities;  // PEM text. Empty for the system's.
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_CLIENT_ACCESS_H_
