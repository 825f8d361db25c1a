#ifndef QUIRE_SCHEDULER_TEXT_LARK_LARK_WRITER_H_
#define QUIRE_SCHEDULER_TEXT_LARK_LARK_WRITER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "scheduler/text/lark/effort.h"

namespace quire::scheduler::lark {

// Terminals' bodies: any text, and none.
inline constexpr std::string_view kAnyText = "/(?s:.*)/";
inline constexpr std::string_view kNoText = R"(/[^\s\S]/)";
// For use within a negation, where llguidance sees at once that this leaves
// nothing. With kAnyText, which is UTF-8, it would search, and may give up.
inline constexpr std::string_view kAnyBytes = R"((~/[^\s\S]/))";

// A Lark string that matches exactly `text`.
inline std::string Literal(std::string_view text) { return Quoted(text); }

std::string Join(const std::vector<std::string>& parts,
                 std::string_view separator);

// A regex for any text that does not contain `marker`, which is ASCII and has
// its first byte only once. With `~` instead, a limit on the length of the same
// text would exhaust llguidance.
std::string TextWithout(std::string_view marker);

inline std::string AnyOf(const std::vector<std::string>& options) {
  return options.empty() ? std::string(kNoText) : Join(options, " | ");
}

// The counts that a repetition allows.
struct Range {
  // Lark's counts have 31 bits, and no output is nearly this long.
  static constexpr int64_t kNoLimit = 1 << 30;

  bool empty() const { return min > max; }
  bool is_everything() const { return min == 0 && max == kNoLimit; }
  bool Has(size_t count) const {
    return min <= static_cast<int64_t>(count) &&
           static_cast<int64_t>(count) <= max;
  }
  void Intersect(Range other) {
    *this = {std::max(min, other.min), std::min(max, other.max)};
  }
  // What is left after `count` have been used.
  Range After(int64_t count) const {
    return {std::max<int64_t>(min - count, 0),
            max == kNoLimit ? max : max - count};
  }

  int64_t min = 0;
  int64_t max = kNoLimit;
};

// `atom`, that many times.
std::string Repeated(std::string_view atom, Range times);

// Collects definitions, and gives equal ones the same name.
class LarkWriter {
 public:
  explicit LarkWriter(WorkMeter& meter) : memory_(meter) {}

  // Both return a name.
  std::string Terminal(std::string body, Effort& effort);
  std::string Rule(std::string body, Effort& effort);

  // Names a rule, for recursion, that is to be defined later. A parametric rule
  // has a 64-bit argument.
  std::string Declare(bool is_parametric = false);
  void Define(std::string_view name, std::string body, Effort& effort);

  // Returns a grammar of `rules`, and of the definitions that they reach.
  std::string Complete(std::string_view rules, Effort& effort) const;

 private:
  struct Definition {
    std::string head;
    std::string body;
  };
  using Names = std::unordered_map<std::string_view, size_t>;

  std::string Intern(std::string_view prefix, Names& names, std::string body,
                     Effort& effort);
  void SetBody(size_t index, std::string body, Effort& effort);

  MemoryCharge memory_;
  std::deque<Definition> definitions_;  // A name ends in its index.
  Names terminals_;
  Names rules_;
};

// A Constraint's grammar. The first is the root, and the one at index i is
// called SubgrammarName(i).
std::string GrammarList(const std::vector<std::string>& grammars);
std::string SubgrammarName(size_t index);

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_LARK_LARK_WRITER_H_
