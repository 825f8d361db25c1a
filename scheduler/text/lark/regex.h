// Clients' regular expressions. JSON Schema prescribes ECMAScript's dialect,
// but many validators use Python's, and the two differ on `\d`, `\w`, `\s`, `.`
// and `$`. So a text counts as matching only if both would say so, and as not
// matching only if neither would.

#ifndef QUIRE_SCHEDULER_TEXT_LARK_REGEX_H_
#define QUIRE_SCHEDULER_TEXT_LARK_REGEX_H_

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "scheduler/text/lark/char_set.h"
#include "scheduler/text/lark/effort.h"
#include "scheduler/text/lark/lark_writer.h"

namespace quire::scheduler::lark {

// Whether something holds for every validator, for some, or for none. In this
// order, "and" is the minimum and "or" is the maximum.
enum class Verdict { kNo, kMaybe, kYes };

struct Regex {
  enum class Kind {
    kCharacter,
    kSequence,
    kChoice,
    kRepeat,
    kBegin,
    kEnd,
    kAhead,
    kNotAhead,
  };

  // The error names the construct that is malformed or cannot be enforced.
  static absl::StatusOr<Regex> Parse(std::string_view pattern, Effort& effort);

  // Whether it matches somewhere in `text`.
  Verdict Search(std::string_view text, Effort& effort) const;

  Kind kind = Kind::kSequence;
  std::vector<Regex> children;
  CharSet surely;    // What a kCharacter matches in both dialects.
  CharSet possibly;  // What it matches in either.
  Range times;       // Of a kRepeat.
  bool has_assertions = false;
  Range length = {0, 0};  // Of a match, in characters.
};

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_LARK_REGEX_H_
