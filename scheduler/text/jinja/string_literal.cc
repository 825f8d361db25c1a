#include "scheduler/text/jinja/string_literal.h"

#include <charconv>

#include "common/utf8.h"
#include "scheduler/text/jinja/error.h"
#include "scheduler/text/jinja/printing.h"

namespace quire::scheduler::jinja {
namespace {

// Reads up to `max_digits`, and gives how many there were.
size_t AppendCode(std::string_view text, size_t max_digits, int base,
                  std::string& out) {
  const std::string_view digits = text.substr(0, max_digits);
  uint32_t code = 0;
  const char* end =
      std::from_chars(digits.data(), digits.data() + digits.size(), code, base)
          .ptr;
  const auto count = static_cast<size_t>(end - digits.data());
  if ((base == 16 && count < max_digits) || code > 0x10FFFF) {
    Fail("the string has a malformed escape");
  }
  if (code >= 0xD800 && code < 0xE000) {
    Fail("an escape of a surrogate is not supported");
  }
  AppendUtf8(code, out);
  return count;
}

// `text` follows a backslash. Gives how much of it the escape takes.
size_t AppendEscape(std::string_view text, std::string& out) {
  constexpr std::string_view kLetters = "\\'\"abfnrtv";
  constexpr std::string_view kMeanings = "\\'\"\a\b\f\n\r\t\v";
  const char first = text[0];
  if (const size_t index = kLetters.find(first);
      index != std::string_view::npos) {
    out += kMeanings[index];
    return 1;
  }
  if (first == '\n') return 1;
  if (first >= '0' && first <= '7') return AppendCode(text, 3, 8, out);
  if (first == 'x' || first == 'u' || first == 'U') {
    const size_t digits = first == 'x' ? 2 : first == 'u' ? 4 : 8;
    return 1 + AppendCode(text.substr(1), digits, 16, out);
  }
  if (first == 'N') Fail("the escape \\N is not supported");
  size_t size = 0;
  const char32_t code = NextCharacter(text, size);
  // Jinja first rewrites a non-ASCII character as an escape. Its backslash then
  // pairs with this one, which leaves that escape as literal text.
  out += size > 1 ? EscapeOf(code) : std::string{'\\', first};
  return size;
}

}  // namespace

std::string Unescape(std::string_view text) {
  std::string out;
  for (size_t offset = 0; offset < text.size();) {
    const char byte = text[offset++];
    if (byte == '\\') {
      offset += AppendEscape(text.substr(offset), out);
    } else {
      out += byte;
    }
  }
  return out;
}

}  // namespace quire::scheduler::jinja
