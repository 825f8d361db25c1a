// Character properties, in the Unicode versions that the `tokenizers` library
// uses: its patterns know a later one than the distribution's PCRE2, and its
// normal forms an earlier one than utf8proc. All text is well-formed UTF-8.

#ifndef QUIRE_SCHEDULER_TEXT_UNICODE_H_
#define QUIRE_SCHEDULER_TEXT_UNICODE_H_

#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/work_meter.h"

namespace quire::scheduler {

// Returns the end of the white space that starts at `offset`.
size_t SkipSpaceForward(std::string_view text, size_t offset);
// Returns the start of the white space that ends at `offset`.
size_t SkipSpaceBackward(std::string_view text, size_t offset);

// Whether `code` is a letter, a mark, a digit or connector punctuation.
bool IsWordCharacter(char32_t code);

// Whether `text` has a character that is newer than Unicode 14.
bool HasNewCharacters(std::string_view text);
// Replaces each of those with an older one of the same category and size in
// bytes, so that PCRE2 classifies it correctly.
std::string WithOlderCharacters(std::string_view text);

// This and ToNormalForm add the result's memory to `charge`.
absl::StatusOr<std::string> ToLowercase(std::string_view text,
                                        MemoryCharge& charge);

struct NormalForm {
  bool compose = false;
  bool compatibility = false;
};

absl::StatusOr<std::string> ToNormalForm(std::string_view text, NormalForm form,
                                         MemoryCharge& charge);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_UNICODE_H_
