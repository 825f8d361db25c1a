// Small conversions between text and values.

#ifndef QUIRE_COMMON_TEXT_H_
#define QUIRE_COMMON_TEXT_H_

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace quire {

// Parses all of `text` as a number. Returns nothing unless it fits in a T.
template <typename T>
std::optional<T> ParseNumber(std::string_view text) {
  T value{};
  const char* const end = text.data() + text.size();
  const std::from_chars_result result =
      std::from_chars(text.data(), end, value);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return value;
}

// Returns `text` without the white space at either end.
std::string_view Trimmed(std::string_view text);

// Splits `text` at any of the `separators`, and drops the empty pieces.
std::vector<std::string_view> SplitAt(std::string_view text,
                                      std::string_view separators);

// Lowers ASCII letters only.
std::string Lowercase(std::string_view text);

// Formats a size for people to read: "861 B", "256.6 MiB".
std::string FormatBytes(int64_t bytes);

}  // namespace quire

#endif  // QUIRE_COMMON_TEXT_H_
