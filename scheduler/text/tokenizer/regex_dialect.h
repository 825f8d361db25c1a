#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_REGEX_DIALECT_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_REGEX_DIALECT_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace quire::scheduler {

// Patterns in tokenizer.json are written for Oniguruma. Rewrites one so that it
// means the same to PCRE2, or fails naming a construct that it cannot rewrite.
//
// Oniguruma itself is not used because it takes quadratic time for DeepSeek's
// \s+$ on a long run of spaces, and is slower on ordinary text too.
absl::StatusOr<std::string> OnigurumaToPcre2(std::string_view pattern);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_REGEX_DIALECT_H_
