// The values of the Host and Origin headers, in a form that can be compared.

#ifndef QUIRE_COMMON_ORIGIN_H_
#define QUIRE_COMMON_ORIGIN_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace quire {

struct Authority {
  // In lower case. An IPv6 address has its brackets, and its shortest spelling.
  std::string host;
  std::optional<uint16_t> port;

  bool operator==(const Authority&) const = default;
};

struct Origin {
  std::string scheme;   // In lower case.
  Authority authority;  // With the scheme's default port, if none was given.

  bool operator==(const Origin&) const = default;
};

// From HOST or HOST:PORT.
std::optional<Authority> ParseAuthority(std::string_view text);

// From SCHEME://HOST or SCHEME://HOST:PORT, with at most a slash after it.
// "null", which browsers send for a page that has no origin, is none.
std::optional<Origin> ParseOrigin(std::string_view text);

// Of "http" and "https". Other schemes have none.
std::optional<uint16_t> DefaultPort(std::string_view scheme);

}  // namespace quire

#endif  // QUIRE_COMMON_ORIGIN_H_
