#ifndef QUIRE_PROTO_SUPPORT_SERVER_CREDENTIALS_H_
#define QUIRE_PROTO_SUPPORT_SERVER_CREDENTIALS_H_

#include <memory>
#include <optional>

#include "common/crypto/tls_identity.h"
#include "grpcpp/security/server_credentials.h"

namespace quire {

// Plaintext if there is no identity.
inline std::shared_ptr<grpc::ServerCredentials> CredentialsOf(
    const std::optional<TlsIdentity>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back(
      {tls->private_key, tls->certificate_chain});
  return grpc::SslServerCredentials(options);
}

}  // namespace quire

#endif  // QUIRE_PROTO_SUPPORT_SERVER_CREDENTIALS_H_
