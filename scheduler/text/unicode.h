// Character properties, in the Unicode versions that the `tokenizers` library
// uses: its patterns know a later one than the distribution's PCRE2, and its
// normal forms an earlier one than utf8proc. All text is well-formed UTF-8.

#ifndef QUIRE_SCHEDULER_TEXT_UNICODE_H_
#define QUIRE_SCHEDULER_TEXT_UNICODE_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace quire::scheduler {

// Returns the end of the white space that starts at `offset`.
size_t SkipSpaceForward(std::string_view text, size_t offset);
// Returns the start of the white space that ends at `offset`.
size_t SkipSpaceBackward(std::string_view text, size_t offset);

// Whether `code` is a letter, a mark, a digit or connector punctuation.
bool IsWordCharacter(char32_t code);

// Replaces each character that is newer than Unicode 14 with an older one of
// the same category and size in bytes, so that PCRE2 classifies it correctly.
// Returns nothing if `text` has no such character.
std::optional<std::string> WithOlderCharacters(std::string_view text);

std::string ToLowercase(std::string_view text);

struct NormalForm {
  bool compose = false;
  bool compatibility = false;
};

std::string ToNormalForm(std::string_view text, NormalForm form);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_UNICODE_H_
