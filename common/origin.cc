#include "common/origin.h"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <array>
#include <utility>

#include "common/text.h"

namespace quire {
namespace {

// Whether `text` is lower-case letters, digits and `punctuation`, and not
// empty.
bool IsName(std::string_view text, std::string_view punctuation) {
  const std::string allowed =
      "abcdefghijklmnopqrstuvwxyz0123456789" + std::string(punctuation);
  return !text.empty() &&
         text.find_first_not_of(allowed) == std::string_view::npos;
}

std::optional<std::string> ParseHost(std::string_view text) {
  std::string host = Lowercase(text);
  if (IsName(host, "-._")) return host;
  if (!host.starts_with('[') || !host.ends_with(']')) return std::nullopt;
  host = host.substr(1, host.size() - 2);
  in6_addr address{};
  if (!IsName(host, ":.") || inet_pton(AF_INET6, host.c_str(), &address) != 1) {
    return std::nullopt;
  }
  std::array<char, INET6_ADDRSTRLEN> shortest{};
  inet_ntop(AF_INET6, &address, shortest.data(), shortest.size());
  return std::string("[") + shortest.data() + "]";
}

}  // namespace

std::optional<Authority> ParseAuthority(std::string_view text) {
  std::optional<uint16_t> port;
  const size_t colon = text.rfind(':');
  if (colon != std::string_view::npos && !text.ends_with(']')) {
    port = ParseNumber<uint16_t>(text.substr(colon + 1));
    if (!port) return std::nullopt;
    text = text.substr(0, colon);
  }
  std::optional<std::string> host = ParseHost(text);
  if (!host) return std::nullopt;
  return Authority{*std::move(host), port};
}

std::optional<Origin> ParseOrigin(std::string_view text) {
  constexpr std::string_view kSeparator = "://";
  if (text.ends_with('/')) text.remove_suffix(1);
  const size_t scheme_end = text.find(kSeparator);
  if (scheme_end == std::string_view::npos) return std::nullopt;
  std::string scheme = Lowercase(text.substr(0, scheme_end));
  std::optional<Authority> authority =
      ParseAuthority(text.substr(scheme_end + kSeparator.size()));
  if (!authority || !IsName(scheme, "+-.")) return std::nullopt;
  if (!authority->port) authority->port = DefaultPort(scheme);
  return Origin{std::move(scheme), *std::move(authority)};
}

std::optional<uint16_t> DefaultPort(std::string_view scheme) {
  if (scheme == "http") return 80;
  if (scheme == "https") return 443;
  return std::nullopt;
}

}  // namespace quire
