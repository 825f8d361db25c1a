#include "common/crypto/secret.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "common/crypto/digest.h"
#include "common/files.h"
#include "common/status.h"
#include "common/text.h"
#include "common/utf8.h"
#include "fmt/core.h"

namespace quire {
namespace {

constexpr size_t kMaxSecretBytes = 4096;

std::string_view Stripped(std::string_view text) {
  if (text.starts_with(kByteOrderMark)) {
    text.remove_prefix(kByteOrderMark.size());
  }
  return Trimmed(text);
}

absl::StatusOr<std::string> ValidateSecret(std::string_view text,
                                           std::string_view source) {
  const std::string_view secret = Stripped(text);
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

// The lines that are not blank, stripped. A line ends in LF, CRLF or CR.
std::vector<ListedSecret> SplitLines(std::string_view text) {
  std::vector<ListedSecret> lines;
  for (int number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = Stripped(text.substr(0, end));
    if (!line.empty()) lines.push_back({number, std::string(line)});
    text.remove_prefix(end);
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  return lines;
}

absl::StatusOr<std::vector<ListedSecret>> ParseList(std::string_view text,
                                                    const std::string& source) {
  if (text.find('\0') != std::string_view::npos) {
    return InvalidArgument(
        "{} is not ASCII text: if it is UTF-16, save it as UTF-8", source);
  }
  const std::vector<ListedSecret> lines = SplitLines(text);
  if (lines.empty()) return InvalidArgument("{} is empty", source);
  std::vector<ListedSecret> secrets;
  for (const ListedSecret& line : lines) {
    const std::string& secret = line.secret;
    if (secret == "#" || secret.starts_with("# ")) continue;
    const std::string place = fmt::format("{}: line {}", source, line.line);
    if (lines.size() > 1 &&
        (secret.starts_with('#') ||
         secret.find_first_of(" \t") != std::string::npos)) {
      return InvalidArgument(
          "{} is neither a key, which has no space and no leading '#', nor a "
          "comment, which begins with '# '",
          place);
    }
    QUIRE_RETURN_IF_ERROR(ValidateSecret(secret, place).status());
    secrets.push_back(line);
  }
  if (secrets.empty()) return InvalidArgument("{} has only comments", source);
  return secrets;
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

absl::StatusOr<std::vector<ListedSecret>> ReadSecrets(
    const SecretSources& sources) {
  if (sources.file.empty() || !sources.value.empty()) {
    QUIRE_ASSIGN_OR_RETURN(std::string secret, ReadSecret(sources));
    std::vector<ListedSecret> secrets;
    if (!secret.empty()) secrets.push_back({.secret = std::move(secret)});
    return secrets;
  }
  const std::string file_flag = sources.flag + "-file";
  const absl::StatusOr<std::string> text = ReadFile(sources.file);
  if (!text.ok()) return WithContext(text.status(), file_flag);
  return ParseList(*text, file_flag + " " + sources.file);
}

bool HasDigest(std::string_view presented, std::string_view digest) {
  const std::string actual = Sha256(presented);
  return actual.size() == digest.size() &&
         CRYPTO_memcmp(actual.data(), digest.data(), digest.size()) == 0;
}

}  // namespace quire
