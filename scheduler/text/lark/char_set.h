#ifndef QUIRE_SCHEDULER_TEXT_LARK_CHAR_SET_H_
#define QUIRE_SCHEDULER_TEXT_LARK_CHAR_SET_H_

#include <optional>
#include <string_view>
#include <vector>

namespace quire::scheduler::lark {

// A set of code points.
class CharSet {
 public:
  struct Span {
    char32_t first = 0;
    char32_t last = 0;

    auto operator<=>(const Span&) const = default;
  };

  CharSet() = default;
  // `spans` may overlap, in any order.
  explicit CharSet(std::vector<Span> spans);

  // A general category by its short name, such as "L" or "Nd".
  static std::optional<CharSet> Category(std::string_view name);

  CharSet operator|(const CharSet& other) const;
  CharSet operator~() const;
  CharSet operator&(const CharSet& other) const { return ~(~*this | ~other); }

  // Adds the other case of each ASCII letter.
  CharSet WithBothCases() const;

  bool Has(char32_t code) const;
  const std::vector<Span>& spans() const { return spans_; }

 private:
  std::vector<Span> spans_;  // Sorted, with gaps between them.
};

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_LARK_CHAR_SET_H_
