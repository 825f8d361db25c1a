#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "common/text.h"
#include "common/utf8.h"
#include "scheduler/text/lark/regex.h"

namespace quire::scheduler::lark {
namespace {

using Kind = Regex::Kind;
using Spans = std::vector<CharSet::Span>;

constexpr int kMaxDepth = 40;
constexpr int64_t kMaxCount = 1'000'000;

// Characters, as each dialect understands them.
struct Class {
  static Class Of(char32_t first, char32_t last) {
    const CharSet set(Spans{{first, last}});
    return {set, set};
  }
  Class operator~() const { return {~ecma, ~python}; }
  size_t size() const { return ecma.spans().size() + python.spans().size(); }

  CharSet ecma;
  CharSet python;
};

CharSet Category(std::string_view name) {
  return CharSet::Category(name).value_or(CharSet());
}

Class Shorthand(char letter) {
  if (letter == 'd') return {CharSet(Spans{{'0', '9'}}), Category("Nd")};
  if (letter == 's') {
    const CharSet common = Category("Z") | CharSet(Spans{{'\t', '\r'}});
    return {common | CharSet(Spans{{0xFEFF, 0xFEFF}}),
            common | CharSet(Spans{{0x1C, 0x1F}, {0x85, 0x85}})};
  }
  static const Class& word = *[] {
    const CharSet ascii({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}});
    return new Class{ascii, ascii | Category("L") | Category("N")};
  }();
  return word;
}

Regex Combine(Kind kind, std::vector<Regex> children, Range times = {1, 1}) {
  const bool is_list = kind == Kind::kSequence || kind == Kind::kChoice;
  if (is_list && children.size() == 1) return std::move(children[0]);
  Regex node;
  node.kind = kind;
  node.times = times;
  node.has_assertions = !is_list && kind != Kind::kRepeat;
  Range length = {kind == Kind::kChoice ? Range::kNoLimit : 0, 0};
  for (const Regex& child : children) {
    node.has_assertions |= child.has_assertions;
    length = kind == Kind::kChoice
                 ? Range{std::min(length.min, child.length.min),
                         std::max(length.max, child.length.max)}
                 : Range{length.min + child.length.min,
                         length.max + child.length.max};
  }
  if (is_list || kind == Kind::kRepeat) {
    node.length = {std::min(length.min * times.min, Range::kNoLimit),
                   std::min(length.max * times.max, Range::kNoLimit)};
  }
  node.children = std::move(children);
  return node;
}

Regex Wrap(Kind kind, Regex child, Range times = {1, 1}) {
  std::vector<Regex> children;
  children.push_back(std::move(child));
  return Combine(kind, std::move(children), times);
}

class Parser {
 public:
  Parser(std::string_view pattern, Effort& effort)
      : rest_(pattern), effort_(effort) {}

  absl::StatusOr<Regex> Parse() {
    if (!IsUtf8(rest_)) return InvalidArgument("ill-formed UTF-8");
    Regex regex = Choice(0);
    if (!rest_.empty()) Fail("an unmatched `)`");
    QUIRE_RETURN_IF_ERROR(effort_.status());
    if (!problem_.empty()) return InvalidArgument("{}", problem_);
    return regex;
  }

 private:
  struct Flags {
    bool ignore_case = false;
    bool dot_all = false;
  };

  void Fail(std::string_view problem) {
    if (problem_.empty()) problem_ = problem;
    rest_ = {};
  }

  bool Take(std::string_view prefix) {
    if (!rest_.starts_with(prefix)) return false;
    rest_.remove_prefix(prefix.size());
    return true;
  }

  // Takes `end` too.
  std::string_view TakeUntil(char end) {
    const size_t size = rest_.find(end);
    if (size == std::string_view::npos) {
      Fail(fmt::format("a missing `{}`", end));
      return {};
    }
    return std::exchange(rest_, rest_.substr(size + 1)).substr(0, size);
  }

  std::string_view TakeBytes(size_t size) {
    if (size > rest_.size()) Fail("an unfinished escape or class");
    size = std::min(size, rest_.size());
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  char32_t TakeCharacter() {
    const std::string_view bytes =
        TakeBytes(rest_.empty() ? 1 : CharacterSize(rest_[0]));
    size_t offset = 0;
    return bytes.empty() ? 0 : NextCharacter(bytes, offset);
  }

  Regex Choice(int depth) {
    if (depth > kMaxDepth) Fail("groups that are nested too deeply");
    std::vector<Regex> options;
    do {
      std::vector<Regex> atoms;
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        if (!effort_.Hold(4 * sizeof(Regex))) Fail("too much");
        atoms.push_back(Quantified(Atom(depth)));
      }
      options.push_back(Combine(Kind::kSequence, std::move(atoms)));
    } while (effort_.Hold(2 * sizeof(Regex)) && Take("|"));
    return Combine(Kind::kChoice, std::move(options));
  }

  // A brace that starts no count is an ordinary character.
  std::optional<Range> Quantifier() {
    if (Take("*")) return Range{};
    if (Take("+")) return Range{1, Range::kNoLimit};
    if (Take("?")) return Range{0, 1};
    if (!rest_.starts_with('{')) return std::nullopt;
    const size_t end = rest_.find_first_not_of("0123456789,", 1);
    if (end == 1 || end == std::string_view::npos || rest_[end] != '}') {
      return std::nullopt;
    }
    const std::string_view counts = TakeUntil('}').substr(1);
    const size_t comma = counts.find(',');
    const std::string_view low = counts.substr(0, comma);
    const std::string_view high = counts.substr(comma + 1);
    const Range times = {
        low.empty() ? 0 : ParseNumber<int64_t>(low).value_or(kMaxCount + 1),
        high.empty() ? Range::kNoLimit
                     : std::min(ParseNumber<int64_t>(high).value_or(-1),
                                Range::kNoLimit)};
    if (!times.empty() && times.min <= kMaxCount) return times;
    Fail(fmt::format("the count `{{{}}}`", Excerpt(counts)));
    return std::nullopt;
  }

  Regex Quantified(Regex atom) {
    const std::optional<Range> times = Quantifier();
    if (!times) return atom;
    Take("?");  // Laziness does not change which texts match.
    if (atom.has_assertions && times->max > 1) {
      Fail("an anchor or a lookahead within a repetition");
    }
    return Wrap(Kind::kRepeat, std::move(atom), *times);
  }

  Regex Atom(int depth) {
    if (Quantifier()) Fail("a quantifier with nothing to repeat");
    if (Take("^") || Take("\\A")) return Combine(Kind::kBegin, {});
    if (Take("$") || Take("\\Z") || Take("\\z")) return Combine(Kind::kEnd, {});
    if (Take("(")) return Group(depth);
    if (Take("[")) return Character(Bracketed());
    if (Take(".")) {
      if (flags_.dot_all) return Character(~Class{});
      return Character(
          ~Class{CharSet(Spans{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}),
                 CharSet(Spans{{'\n', '\n'}})});
    }
    if (const std::optional<Class> named = NamedClass()) {
      return Character(*named);
    }
    const char32_t code = Code();
    return Character(Folded(Class::Of(code, code)));
  }

  Regex Character(const Class& characters) {
    effort_.Spend(characters.size());
    Regex node;
    node.kind = Kind::kCharacter;
    node.length = {1, 1};
    node.surely = characters.ecma & characters.python;
    node.possibly = characters.ecma | characters.python;
    effort_.Hold(2 * characters.size() * sizeof(CharSet::Span));
    return node;
  }

  Class Folded(Class characters) const {
    if (!flags_.ignore_case) return characters;
    return {characters.ecma.WithBothCases(), characters.python.WithBothCases()};
  }

  Regex Group(int depth) {
    const Flags outer = flags_;
    std::optional<Kind> assertion;
    if (Take("?=")) {
      assertion = Kind::kAhead;
    } else if (Take("?!")) {
      assertion = Kind::kNotAhead;
    } else if (Take("?<=") || Take("?<!")) {
      Fail("a lookbehind");
    } else if (Take("?<") || Take("?P<")) {
      TakeUntil('>');
    } else if (Take("?")) {
      for (bool more = true; more;) {
        const bool ignore_case = Take("i");
        const bool dot_all = Take("s");
        flags_ = {flags_.ignore_case || ignore_case, flags_.dot_all || dot_all};
        more = ignore_case || dot_all;
      }
      if (Take(")")) return {};  // The flags last to the end of our group.
      if (!Take(":")) Fail(fmt::format("`(?{}`", Excerpt(rest_.substr(0, 1))));
    }
    Regex inner = Choice(depth + 1);
    if (!Take(")")) Fail("a missing `)`");
    flags_ = outer;
    if (assertion) return Wrap(*assertion, std::move(inner));
    return inner;
  }

  Class Bracketed() {
    const bool negated = Take("^");
    // It ends the class in one dialect, and is a member in the other.
    if (rest_.starts_with(']')) Fail("a class that starts with a bare `]`");
    Spans ecma;
    Spans python;
    while (problem_.empty() && !Take("]")) {
      std::optional<Class> member = NamedClass();
      if (!member) {
        const char32_t first = Take("\\b") ? U'\b' : Code();
        const bool is_range = !rest_.starts_with("-]") && Take("-");
        const char32_t last = is_range ? Code() : first;
        if (last < first) Fail("a range that runs backwards");
        member = Class::Of(first, last);
      }
      if (!effort_.Hold(64 * member->size())) Fail("too much");
      std::ranges::copy(member->ecma.spans(), std::back_inserter(ecma));
      std::ranges::copy(member->python.spans(), std::back_inserter(python));
    }
    const Class all =
        Folded({CharSet(std::move(ecma)), CharSet(std::move(python))});
    return negated ? ~all : all;
  }

  // Takes an escape such as `\d` or `\p{L}`, if one is next.
  std::optional<Class> NamedClass() {
    if (rest_.size() < 2 || rest_[0] != '\\') return std::nullopt;
    const char letter = absl::ascii_tolower(rest_[1]);
    if (std::string_view("dswp").find(letter) == std::string_view::npos) {
      return std::nullopt;
    }
    const bool negated = TakeBytes(2)[1] != letter;
    Class named;
    if (letter == 'p') {
      const std::string_view name = Take("{") ? TakeUntil('}') : TakeBytes(1);
      const std::optional<CharSet> set = CharSet::Category(name);
      if (!set) Fail(fmt::format("the property `{}`", Excerpt(name)));
      if (set) named = {*set, *set};
    } else {
      named = Shorthand(letter);
    }
    return negated ? ~named : named;
  }

  char32_t Hex(std::string_view digits) {
    uint32_t code = 0;
    const char* const end = digits.data() + digits.size();
    const auto result = std::from_chars(digits.data(), end, code, 16);
    if (result.ec == std::errc() && result.ptr == end && code <= 0x10FFFF) {
      return code;
    }
    Fail("a malformed hexadecimal escape");
    return 0;
  }

  // Takes one character, which may be escaped.
  char32_t Code() {
    if (!Take("\\")) return TakeCharacter();
    if (Take("x{") || Take("u{")) return Hex(TakeUntil('}'));
    if (Take("x")) return Hex(TakeBytes(2));
    if (Take("U")) return Hex(TakeBytes(8));
    if (Take("u")) {
      const char32_t code = Hex(TakeBytes(4));
      const std::string next = Lowercase(rest_.substr(0, 4));
      if (code >> 10 != 0x36 || next < "\\udc" || next > "\\udf") return code;
      TakeBytes(2);
      return 0x10000 + ((code & 0x3FF) << 10 | (Hex(TakeBytes(4)) & 0x3FF));
    }
    const char32_t code = TakeCharacter();
    if (code >= 0x80 || !absl::ascii_isalnum(code)) return code;
    const auto letter = static_cast<char>(code);
    const size_t control = std::string_view("tnvfr").find(letter);
    if (control != std::string_view::npos) return '\t' + control;
    if (letter == '0' && (rest_.empty() || !absl::ascii_isdigit(rest_[0]))) {
      return 0;
    }
    Fail(fmt::format("the escape `\\{}`", letter));
    return 0;
  }

  std::string_view rest_;
  Effort& effort_;
  Flags flags_;
  std::string problem_;
};

}  // namespace

absl::StatusOr<Regex> Regex::Parse(std::string_view pattern, Effort& effort) {
  return Parser(pattern, effort).Parse();
}

}  // namespace quire::scheduler::lark
