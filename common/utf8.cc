#include "common/utf8.h"

#include <cstdint>
#include <cstring>

#include "common/status.h"

namespace quire {
namespace {

struct Sequence {
  enum Kind { kWhole, kUnfinished, kIllFormed };
  Kind kind;
  size_t size;
};

// Returns the longest prefix of `bytes` that is or could begin one character,
// or else the first byte.
Sequence FirstSequence(std::string_view bytes) {
  const auto first = static_cast<unsigned char>(bytes[0]);
  if (first < 0x80) return {Sequence::kWhole, 1};
  if (first < 0xC2 || first > 0xF4) return {Sequence::kIllFormed, 1};
  // The second byte rules out overlong forms, surrogates and codes too high.
  int low = first == 0xE0 ? 0xA0 : first == 0xF0 ? 0x90 : 0x80;
  int high = first == 0xED ? 0x9F : first == 0xF4 ? 0x8F : 0xBF;
  const size_t size = CharacterSize(bytes[0]);
  for (size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Sequence::kUnfinished, i};
    const auto byte = static_cast<unsigned char>(bytes[i]);
    if (byte < low || byte > high) return {Sequence::kIllFormed, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Sequence::kWhole, size};
}

}  // namespace

size_t AsciiPrefixSize(std::string_view bytes) {
  size_t size = 0;
  for (uint64_t word = 0; size + sizeof(word) <= bytes.size();
       size += sizeof(word)) {
    std::memcpy(&word, &bytes[size], sizeof(word));
    if ((word & 0x8080'8080'8080'8080) != 0) break;
  }
  while (size < bytes.size() && (bytes[size] & 0x80) == 0) ++size;
  return size;
}

size_t WellFormedPrefixSize(std::string_view bytes) {
  size_t size = 0;
  while (size < bytes.size()) {
    if ((bytes[size] & 0x80) == 0) {
      size += AsciiPrefixSize(bytes.substr(size));
      continue;
    }
    const Sequence sequence = FirstSequence(bytes.substr(size));
    if (sequence.kind != Sequence::kWhole) break;
    size += sequence.size;
  }
  return size;
}

absl::Status CheckUtf8(std::string_view bytes) {
  const size_t offset = WellFormedPrefixSize(bytes);
  if (offset == bytes.size()) return absl::OkStatus();
  return InvalidArgument("invalid UTF-8 at byte {}", offset);
}

void MoveCharacters(std::string& bytes, bool more_to_come, std::string& text) {
  std::string_view rest = bytes;
  while (!rest.empty()) {
    const Sequence sequence = FirstSequence(rest);
    if (sequence.kind == Sequence::kUnfinished && more_to_come) break;
    text += sequence.kind == Sequence::kWhole ? rest.substr(0, sequence.size)
                                              : "\uFFFD";
    rest.remove_prefix(sequence.size);
  }
  bytes.erase(0, bytes.size() - rest.size());
}

void AppendUtf8(char32_t code, std::string& text) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  int tail = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>(0xFF80 >> tail | code >> (6 * tail));
  while (tail-- > 0) {
    text += static_cast<char>(0x80 | (code >> (6 * tail) & 0x3F));
  }
}

}  // namespace quire
