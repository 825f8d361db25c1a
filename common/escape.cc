#include "common/escape.h"

#include <cstdint>

#include "common/utf8.h"
#include "fmt/core.h"

namespace quire {
namespace {

bool IsControl(uint32_t code) {
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) ||
         (code >= 0x2028 && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

// Returns the escape sequence for `code` that both C and JSON understand.
std::string EscapeOf(uint32_t code) {
  if (code == '\n') return "\\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  return fmt::format("\\u{:04x}", code);
}

}  // namespace

std::string WellFormed(std::string_view bytes) {
  std::string rest(bytes);
  std::string text;
  MoveCharacters(rest, /*more_to_come=*/false, text);
  return text;
}

std::string Printable(std::string_view bytes) {
  std::string text;
  size_t offset = 0;
  while (true) {
    const size_t end = offset + WellFormedPrefixSize(bytes.substr(offset));
    while (offset < end) {
      const char32_t code = NextCharacter(bytes, offset);
      if (IsControl(code)) {
        text += EscapeOf(code);
      } else {
        AppendUtf8(code, text);
      }
    }
    if (offset == bytes.size()) return text;
    text += fmt::format("\\x{:02x}", static_cast<uint8_t>(bytes[offset++]));
  }
}

std::string Quoted(std::string_view bytes) {
  std::string text;
  for (const char byte : WellFormed(bytes)) {
    if (byte == '"' || byte == '\\') text += '\\';
    text += byte;
  }
  return '"' + Printable(text) + '"';
}

}  // namespace quire
