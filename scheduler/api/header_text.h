#ifndef QUIRE_SCHEDULER_API_HEADER_TEXT_H_
#define QUIRE_SCHEDULER_API_HEADER_TEXT_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "fmt/core.h"

namespace quire::scheduler {

// Makes the first `max_bytes` of a client's text safe for an HTTP header or
// gRPC metadata, by percent-encoding `reserved` bytes and all but printable
// ASCII.
inline std::string HeaderText(std::string_view text, size_t max_bytes,
                              std::string_view reserved = "") {
  std::string escaped;
  for (const char byte : text.substr(0, max_bytes)) {
    if (byte >= ' ' && byte <= '~' &&
        reserved.find(byte) == std::string_view::npos) {
      escaped += byte;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    }
  }
  return escaped;
}

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_HEADER_TEXT_H_
