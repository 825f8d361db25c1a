#include "common/crypto/digest.h"

#include <openssl/evp.h>

#include <array>

#include "common/status.h"
#include "fmt/format.h"

namespace quire {

Digest::Digest(Algorithm algorithm)
    : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  QUIRE_CHECK(context_ != nullptr);
  const EVP_MD* type =
      algorithm == Algorithm::kSha1 ? EVP_sha1() : EVP_sha256();
  QUIRE_CHECK(EVP_DigestInit_ex(context_.get(), type, nullptr) == 1);
}

void Digest::Add(std::string_view bytes) {
  QUIRE_CHECK(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) ==
              1);
}

std::string Digest::Finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest;
  unsigned size = 0;
  QUIRE_CHECK(EVP_DigestFinal_ex(context_.get(), digest.data(), &size) == 1);
  return fmt::format("{:02x}",
                     fmt::join(digest.data(), digest.data() + size, ""));
}

std::string Sha256(std::string_view bytes) {
  Digest digest(Digest::Algorithm::kSha256);
  digest.Add(bytes);
  return digest.Finish();
}

uint64_t Pbkdf2(std::string_view password, std::string_view salt,
                int iterations) {
  std::array<unsigned char, sizeof(uint64_t)> bytes;
  QUIRE_CHECK(
      PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()),
                        reinterpret_cast<const unsigned char*>(salt.data()),
                        static_cast<int>(salt.size()), iterations, EVP_sha256(),
                        bytes.size(), bytes.data()) == 1);
  uint64_t number = 0;
  for (const unsigned char byte : bytes) number = number << 8 | byte;
  return number;
}

}  // namespace quire
