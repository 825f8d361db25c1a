#include "cli/client/access.h"

#include "common/crypto/secret.h"
#include "common/files.h"
#include "common/status.h"

namespace quire::cli {

FlagGroup FlagsOf(AccessFlags* flags) {
  return {
      "Access",
      {Excluding("--api-key-file",
                 TextFlag("--api-key", "KEY",
                          "The server's key [QUIRE_API_KEY]", &flags->api_key)),
       TextFlag("--api-key-file", "FILE", "The same, from a file",
                &flags->api_key_file),
       SwitchFlag("--tls", "Use TLS, trusting the system's authorities",
                  &flags->tls),
       TextFlag("--tls-ca", "FILE", "Use TLS, trusting these PEM certificates",
                &flags->tls_ca)}};
}

absl::StatusOr<Access> Access::Load(const AccessFlags& flags) {
  Access access{.tls = flags.uses_tls()};
  QUIRE_ASSIGN_OR_RETURN(access.api_key,
                         ReadSecret({"--api-key", flags.api_key,
                                     flags.api_key_file, "QUIRE_API_KEY"}));
  if (flags.tls_ca.empty()) return access;
  QUIRE_ASSIGN_OR_RETURN(access.authorities, ReadFile(flags.tls_ca));
  if (access.authorities.find("CERTIFICATE-----") == std::string::npos) {
    return InvalidArgument("--tls-ca: {} holds no PEM certificate",
                           flags.tls_ca);
  }
  return access;
}

}  // namespace quire::cli
