// The values of the Host and Origin headers, in a form that can be compared.

#ifndef QUIRE_COMMON_ORIGIN_H_
#define QUIRE_COMMON_ORIGIN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace quire {

struct Authority {
  // In lower case. An IPv6 address is in brackets and in its shortest form.
  std::string host;
  std::optional<uint16_t> port;

  bool operator==(const Authority&) const = default;
};

struct Origin {
  std::string scheme;   // In lower case.
  Authority authority;  // With the scheme's default port, if none was given.

  bool operator==(const Origin&) const = default;
};

// Parses HOST or HOST:PORT.
std::optional<Authority> ParseAuthority(std::string_view text);

// Parses SCHEME://HOST or SCHEME://HOST:PORT, with an optional trailing slash.
// Returns nothing for "null", which browsers send for a page with no origin.
std::optional<Origin> ParseOrigin(std::string_view text);

// The default port of "http" or "https", and nothing for other schemes.
std::optional<uint16_t> DefaultPort(std::string_view scheme);

}  // namespace quire

#endif  // QUIRE_COMMON_ORIGIN_H_
