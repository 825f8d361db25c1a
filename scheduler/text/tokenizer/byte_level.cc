#include "scheduler/text/tokenizer/byte_level.h"

#include <array>
#include <charconv>
#include <cstdint>

#include "common/utf8.h"
#include "fmt/core.h"

namespace quire::scheduler {
namespace {

// Printable Latin-1 stands for itself; the other bytes follow from U+0100.
struct Alphabet {
  constexpr Alphabet() {
    byte_of.fill(-1);
    char32_t spare = 0x100;
    for (int16_t byte = 0; byte < 256; ++byte) {
      const bool printable =
          (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
      code_of[byte] = printable ? static_cast<char32_t>(byte) : spare++;
      byte_of[code_of[byte]] = byte;
    }
  }

  std::array<char32_t, 256> code_of{};
  std::array<int16_t, 512> byte_of{};
};

constexpr Alphabet kAlphabet;

}  // namespace

std::string ToByteLevel(std::string_view bytes) {
  size_t size = 0;
  for (const unsigned char byte : bytes) {
    size += kAlphabet.code_of[byte] < 0x80 ? 1 : 2;
  }
  std::string text(size, '\0');
  char* next = text.data();
  for (const unsigned char byte : bytes) {
    const char32_t code = kAlphabet.code_of[byte];
    if (code >= 0x80) *next++ = static_cast<char>(0xC0 | code >> 6);
    *next++ = static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3F));
  }
  return text;
}

std::optional<std::string> FromByteLevel(std::string_view token) {
  std::string bytes;
  for (size_t offset = 0; offset < token.size();) {
    const char32_t code = NextCharacter(token, offset);
    if (code >= kAlphabet.byte_of.size() || kAlphabet.byte_of[code] < 0) {
      return std::nullopt;
    }
    bytes += static_cast<char>(kAlphabet.byte_of[code]);
  }
  return bytes;
}

std::string ToFallbackToken(unsigned char byte) {
  return fmt::format("<0x{:02X}>", byte);
}

std::optional<char> FromFallbackToken(std::string_view token) {
  if (token.size() != 6 || !token.starts_with("<0x") || token[5] != '>') {
    return std::nullopt;
  }
  unsigned char byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) {
    return std::nullopt;
  }
  return static_cast<char>(byte);
}

}  // namespace quire::scheduler
