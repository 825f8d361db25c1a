// The two ways in which a vocabulary spells raw bytes.

#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_BYTE_LEVEL_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_BYTE_LEVEL_H_

#include <optional>
#include <string>
#include <string_view>

namespace quire::scheduler {

// Byte-level vocabularies have a printable character for each byte.
// Each takes up to two bytes.
std::string ToByteLevel(std::string_view bytes);
// Returns nothing if the well-formed `token` has any other character.
std::optional<std::string> FromByteLevel(std::string_view token);

// Vocabularies with byte fallback have tokens such as "<0x0A>".
std::string ToFallbackToken(unsigned char byte);
std::optional<char> FromFallbackToken(std::string_view token);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_BYTE_LEVEL_H_
