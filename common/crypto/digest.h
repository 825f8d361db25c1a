#ifndef QUIRE_COMMON_CRYPTO_DIGEST_H_
#define QUIRE_COMMON_CRYPTO_DIGEST_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace quire {

// A digest of bytes that arrive in pieces.
class Digest {
 public:
  enum class Algorithm { kSha1, kSha256 };

  explicit Digest(Algorithm algorithm);

  void Add(std::string_view bytes);

  // Returns the digest in lower-case hex. Nothing may be added afterwards.
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

// The SHA-256 of `bytes`, in lower-case hex.
std::string Sha256(std::string_view bytes);

// The first 8 bytes of PBKDF2 with HMAC-SHA-256, as a big-endian number.
uint64_t Pbkdf2(std::string_view password, std::string_view salt,
                int iterations);

}  // namespace quire

#endif  // QUIRE_COMMON_CRYPTO_DIGEST_H_
