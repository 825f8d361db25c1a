// Reads and writes UTF-8. This is not left to utf8proc, which tells neither how
// long an ill-formed sequence is nor whether more bytes could complete it, and
// which libquire_attention would have to link for the sake of its log.

#ifndef QUIRE_COMMON_UTF8_H_
#define QUIRE_COMMON_UTF8_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace quire {

inline constexpr std::string_view kByteOrderMark = "\uFEFF";

// The size of the longest prefix of `bytes` that is ASCII.
size_t AsciiPrefixSize(std::string_view bytes);

// The size in bytes of the longest prefix of `bytes` that is well-formed.
size_t WellFormedPrefixSize(std::string_view bytes);

inline bool IsUtf8(std::string_view bytes) {
  return WellFormedPrefixSize(bytes) == bytes.size();
}

// Returns InvalidArgument, with the offset of the first bad byte, unless
// `bytes` is well-formed.
absl::Status CheckUtf8(std::string_view bytes);

// Moves the characters of `bytes` to the end of `text`, with one U+FFFD for
// each maximal subpart of an ill-formed sequence, as Unicode recommends. If
// `more_to_come`, a last character that is only unfinished stays in `bytes`.
void MoveCharacters(std::string& bytes, bool more_to_come, std::string& text);

void AppendUtf8(char32_t code, std::string& text);

// The functions below take well-formed text only.

inline size_t CharacterSize(char first_byte) {
  const auto byte = static_cast<unsigned char>(first_byte);
  return byte < 0x80 ? 1 : byte < 0xE0 ? 2 : byte < 0xF0 ? 3 : 4;
}

// Returns the character that starts at `offset`, and moves `offset` past it.
inline char32_t NextCharacter(std::string_view text, size_t& offset) {
  const size_t size = CharacterSize(text[offset]);
  char32_t code = static_cast<unsigned char>(text[offset++]);
  if (size == 1) return code;
  code &= 0x7FU >> size;
  for (size_t i = 1; i < size; ++i) code = code << 6 | (text[offset++] & 0x3F);
  return code;
}

// Returns the character that ends at `offset`, and moves `offset` to its start.
inline char32_t PreviousCharacter(std::string_view text, size_t& offset) {
  do {
    --offset;
  } while ((text[offset] & 0xC0) == 0x80);
  size_t start = offset;
  return NextCharacter(text, start);
}

}  // namespace quire

#endif  // QUIRE_COMMON_UTF8_H_
