#ifndef QUIRE_SCHEDULER_TEXT_TOKENIZER_PATTERN_H_
#define QUIRE_SCHEDULER_TEXT_TOKENIZER_PATTERN_H_

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/json/reader.h"
#include "common/work_meter.h"

namespace quire::scheduler {

// A string or a regular expression to look for in well-formed UTF-8.
// Thread-safe, and cheap to copy.
class Pattern {
 public:
  // Receives a view into the text. An error ends the search.
  using Visitor =
      absl::FunctionRef<absl::Status(std::string_view part, bool is_match)>;

  // An empty `text` matches nothing.
  static Pattern Literal(std::string text) {
    return {std::move(text), nullptr};
  }
  // `source` is in Oniguruma's dialect.
  static absl::StatusOr<Pattern> Regex(std::string_view source);
  // Reads {"String": ...} or {"Regex": ...}.
  static absl::StatusOr<Pattern> FromJson(const JsonReader& json);

  // Visits all of `text` in order, as matches and what lies between them.
  absl::Status Partition(std::string_view text, WorkMeter& meter,
                         Visitor visit) const;

  // Fails if the result would be longer than `max_bytes`. Adds its memory to
  // `charge`.
  absl::StatusOr<std::string> ReplaceAll(std::string_view text,
                                         std::string_view replacement,
                                         size_t max_bytes,
                                         MemoryCharge& charge) const;

 private:
  class CompiledRegex;

  Pattern(std::string literal, std::shared_ptr<const CompiledRegex> regex)
      : literal_(std::move(literal)), regex_(std::move(regex)) {}

  std::string literal_;
  std::shared_ptr<const CompiledRegex> regex_;  // Null for a literal.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TOKENIZER_PATTERN_H_
