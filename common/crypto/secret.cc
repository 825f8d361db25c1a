#include "common/crypto/secret.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <cstdlib>

#include "common/crypto/digest.h"
#include "common/files.h"
#include "common/status.h"
#include "common/text.h"
#include "common/utf8.h"

namespace quire {
namespace {

constexpr size_t kMaxSecretBytes = 4096;

absl::StatusOr<std::string> ValidateSecret(std::string_view text,
                                           std::string_view source) {
  if (text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }
  const std::string_view secret = Trimmed(text);
  if (secret.empty()) return InvalidArgument("{} is empty", source);
  const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
  if (secret.size() > kMaxSecretBytes ||
      !std::all_of(secret.begin(), secret.end(), is_printable)) {
    return InvalidArgument(
        "{} must be one line of at most {} printable ASCII characters", source,
        kMaxSecretBytes);
  }
  return std::string(secret);
}

}  // namespace

absl::StatusOr<std::string> ReadSecret(const SecretSources& sources) {
  const std::string file_flag = sources.flag + "-file";
  if (!sources.value.empty() && !sources.file.empty()) {
    return InvalidArgument("give {} or {}, not both", sources.flag, file_flag);
  }
  if (!sources.value.empty()) {
    return ValidateSecret(sources.value, sources.flag);
  }
  if (!sources.file.empty()) {
    const absl::StatusOr<std::string> text = ReadFile(sources.file);
    if (!text.ok()) return WithContext(text.status(), file_flag);
    return ValidateSecret(*text, file_flag + " " + sources.file);
  }
  // A variable that is set but empty is an error: the secret probably failed to
  // arrive, and the server must not start unprotected.
  const char* variable = std::getenv(sources.variable.c_str());
  if (variable == nullptr) return std::string();
  return ValidateSecret(variable, sources.variable);
}

bool HasDigest(std::string_view presented, std::string_view digest) {
  const std::string actual = Sha256(presented);
  return actual.size() == digest.size() &&
         CRYPTO_memcmp(actual.data(), digest.data(), digest.size()) == 0;
}

}  // namespace quire
