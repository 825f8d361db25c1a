#include "common/crypto/tls_identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509.h>

#include <memory>

#include "common/files.h"
#include "common/status.h"

namespace quire {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

// Returns null unless `pem` holds a T.
template <typename T>
Owned<T> ParsePem(const std::string& pem,
                  T* (*read)(BIO*, T**, pem_password_cb*, void*),
                  void (*release)(T*)) {
  // By default OpenSSL would wait for a passphrase on the terminal.
  const auto no_passphrase = [](char*, int, int, void*) { return -1; };
  const Owned<BIO> input(BIO_new_mem_buf(pem.c_str(), -1), BIO_free_all);
  return {read(input.get(), nullptr, no_passphrase, nullptr), release};
}

absl::StatusOr<std::string> ReadPem(const std::string& file,
                                    std::string_view flag) {
  auto text = ReadFile(file);
  if (!text.ok()) return WithContext(text.status(), flag);
  return text;
}

}  // namespace

absl::StatusOr<std::optional<TlsIdentity>> TlsIdentity::Load(
    const std::string& cert_file, const std::string& key_file,
    std::string_view flag_prefix) {
  if (cert_file.empty() && key_file.empty()) return std::nullopt;
  const std::string cert_flag = fmt::format("{}-cert", flag_prefix);
  const std::string key_flag = fmt::format("{}-key", flag_prefix);
  if (cert_file.empty() || key_file.empty()) {
    return InvalidArgument("{} and {} must be given together", cert_flag,
                           key_flag);
  }
  TlsIdentity identity;
  QUIRE_ASSIGN_OR_RETURN(identity.certificate_chain,
                         ReadPem(cert_file, cert_flag));
  QUIRE_ASSIGN_OR_RETURN(identity.private_key, ReadPem(key_file, key_flag));

  const Owned<X509> certificate =
      ParsePem(identity.certificate_chain, PEM_read_bio_X509, X509_free);
  const Owned<EVP_PKEY> key =
      ParsePem(identity.private_key, PEM_read_bio_PrivateKey, EVP_PKEY_free);
  const bool paired = certificate && key &&
                      X509_check_private_key(certificate.get(), key.get()) == 1;
  ERR_clear_error();
  if (!certificate) {
    return InvalidArgument("{}: {} holds no PEM certificate", cert_flag,
                           cert_file);
  }
  if (!key) {
    return InvalidArgument("{}: {} holds no unencrypted PEM private key",
                           key_flag, key_file);
  }
  if (!paired) {
    return InvalidArgument("{}: {} is not the key of the certificate in {}",
                           key_flag, key_file, cert_file);
  }
  return identity;
}

}  // namespace quire
