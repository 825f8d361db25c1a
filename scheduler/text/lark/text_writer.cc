#include "scheduler/text/lark/text_writer.h"

#include <algorithm>
#include <span>
#include <utility>

#include "common/utf8.h"

namespace quire::scheduler::lark {
namespace {

using Kind = Regex::Kind;
using Spans = std::vector<CharSet::Span>;

// A surrogate pair is one character, and a lone surrogate is none.
constexpr std::string_view kAnyJsonCharacter =
    R"(/[^"\\\x00-\x1F]|\\(["\\\/bfnrt]|u([0-9a-ceA-CEfF][0-9a-fA-F]{3})"
    R"(|[dD][0-7][0-9a-fA-F]{2})"
    R"(|[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}))/)";

// Spells `text`, without quotes.
std::string Escaped(std::string_view text, Spelling spelling) {
  if (spelling == Spelling::kRaw) return std::string(text);
  std::string spelt;
  for (const char byte : text) {
    const size_t escape = std::string_view("\"\\\b\f\n\r\t").find(byte);
    if (escape != std::string_view::npos) {
      spelt += {'\\', "\"\\bfnrt"[escape]};
    } else if (static_cast<unsigned char>(byte) < ' ') {
      spelt += fmt::format("\\u{:04x}", static_cast<int>(byte));
    } else {
      spelt += byte;
    }
  }
  return spelt;
}

// Whether the regex is `^`, then something without assertions, and then `$`.
bool IsWhole(const Regex& regex) {
  return regex.kind == Kind::kSequence && !regex.children.empty() &&
         regex.children.front().kind == Kind::kBegin &&
         regex.children.back().kind == Kind::kEnd &&
         std::ranges::count_if(regex.children, &Regex::has_assertions) == 2;
}

bool HasEmptyClass(const Regex& regex) {
  if (regex.kind != Kind::kCharacter) {
    return std::ranges::any_of(regex.children, HasEmptyClass);
  }
  return std::ranges::all_of(regex.surely.spans(), [](CharSet::Span span) {
    return span.first >= 0xD800 && span.last <= 0xDFFF;
  });
}

class RegexWriter {
 public:
  RegexWriter(Spelling spelling, LarkWriter& writer, Effort& effort)
      : spelling_(spelling),
        writer_(writer),
        effort_(effort),
        any_(Characters(~CharSet())),
        anything_(Name(any_ + "*")),
        any_bytes_(Name(std::string(kAnyBytes))) {}

  const std::string& any_character() const { return any_; }

  // Unless `surely`, the result is only fit to be negated.
  std::string Somewhere(const Regex& regex, bool surely) {
    const std::string& tail = surely ? anything_ : any_bytes_;
    const Rest match = Prepend(regex, {tail, tail}, surely);
    if (match.later.empty()) return OrNothing(match.at_start);
    if (match.later == match.at_start) return Then(anything_, match.later);
    return Either(match.at_start, Then(any_ + "+", match.later));
  }

  std::string Whole(const Regex& regex) {
    const std::string end = Name(Literal(""));
    return OrNothing(Prepend(regex, {end, end}, /*surely=*/true).at_start);
  }

 private:
  // Terminals for the rest of the text, if it is all of the text and if it is
  // not. An empty name stands for no text. With the rest known, an assertion is
  // an intersection.
  struct Rest {
    std::string at_start;
    std::string later;
  };

  std::string Name(std::string body) {
    return writer_.Terminal(std::move(body), effort_);
  }
  std::string OrNothing(const std::string& name) {
    return name.empty() ? Name(std::string(kNoText)) : name;
  }
  std::string Then(const std::string& first, const std::string& rest) {
    return rest.empty() ? "" : Name(first + " " + rest);
  }
  std::string Either(const std::string& a, const std::string& b) {
    return a.empty() || a == b ? b : b.empty() ? a : Name(a + " | " + b);
  }
  std::string Both(const std::string& condition, const std::string& rest) {
    if (condition.empty() || rest.empty()) return "";
    return Name(rest + " & " + condition);
  }

  Rest Prepend(const Regex& regex, Rest rest, bool surely) {
    if (!regex.has_assertions) return PrependPlain({&regex, 1}, rest, surely);
    switch (regex.kind) {
      case Kind::kBegin:
        return {rest.at_start, ""};
      case Kind::kEnd: {
        const std::string end = Name(
            surely ? Literal("") : Literal(Escaped("\n", spelling_)) + "?");
        const auto ended = [&](const std::string& name) {
          return name == anything_ || name == any_bytes_ || name == end
                     ? end
                     : Both(end, name);
        };
        return {ended(rest.at_start), ended(rest.later)};
      }
      case Kind::kAhead: {
        const Rest ahead =
            Prepend(regex.children[0], {any_bytes_, any_bytes_}, surely);
        return {Both(ahead.at_start, rest.at_start),
                Both(ahead.later, rest.later)};
      }
      case Kind::kNotAhead: {
        const Rest ahead =
            Prepend(regex.children[0], {any_bytes_, any_bytes_}, !surely);
        return {Both("~" + OrNothing(ahead.at_start), rest.at_start),
                Both("~" + OrNothing(ahead.later), rest.later)};
      }
      case Kind::kSequence:
        return PrependSequence(regex.children, std::move(rest), surely);
      default:
        break;
    }
    // A choice, or a repetition of at most once.
    if (regex.times.max == 0) return rest;
    Rest result = regex.times.min == 0 ? rest : Rest{};
    for (const Regex& child : regex.children) {
      const Rest option = Prepend(child, rest, surely);
      result = {Either(result.at_start, option.at_start),
                Either(result.later, option.later)};
    }
    return result;
  }

  Rest PrependSequence(std::span<const Regex> atoms, Rest rest, bool surely) {
    while (!atoms.empty() && effort_.ok()) {
      size_t begin = atoms.size();
      while (begin > 0 && !atoms[begin - 1].has_assertions) --begin;
      rest = begin == atoms.size()
                 ? Prepend(atoms[--begin], rest, surely)
                 : PrependPlain(atoms.subspan(begin), rest, surely);
      atoms = atoms.first(begin);
    }
    return rest;
  }

  Rest PrependPlain(std::span<const Regex> atoms, const Rest& rest,
                    bool surely) {
    const std::string plain = Sequence(atoms, surely);
    const std::string later = Then(plain, rest.later);
    if (rest.at_start == rest.later ||
        std::ranges::any_of(
            atoms, [](const Regex& atom) { return atom.length.min > 0; })) {
      return {later, later};
    }
    return {Either(rest.at_start, Then(Both(any_ + "+", plain), rest.later)),
            later};
  }

  std::string Sequence(std::span<const Regex> atoms, bool surely) {
    std::vector<std::string> parts;
    for (const Regex& atom : atoms) parts.push_back(Plain(atom, surely));
    return Name(parts.empty() ? Literal("") : Join(parts, " "));
  }

  // Returns an atom of Lark.
  std::string Plain(const Regex& regex, bool surely) {
    if (!effort_.Spend(1)) return any_;
    if (regex.kind == Kind::kCharacter) {
      return Characters(surely ? regex.surely : regex.possibly);
    }
    if (regex.kind == Kind::kSequence) return Sequence(regex.children, surely);
    if (regex.kind == Kind::kRepeat) {
      return Name(Repeated(Plain(regex.children[0], surely), regex.times));
    }
    std::vector<std::string> options;
    options.reserve(regex.children.size());
    for (const Regex& child : regex.children) {
      options.push_back(Plain(child, surely));
    }
    return Name(Join(options, " | "));
  }

  std::string Character(char32_t code) const {
    std::string text;
    AppendUtf8(code, text);
    return Literal(Escaped(text, spelling_));
  }

  std::string Characters(const CharSet& set) {
    const Spans& spans = set.spans();
    if (spans.size() == 1 && spans[0].first == spans[0].last &&
        spans[0].first < 0xD800) {
      return Character(spans[0].first);
    }
    std::vector<std::string> options;
    Spans not_bare = {{0xD800, 0xDFFF}};
    if (spelling_ == Spelling::kJson) {
      not_bare.insert(not_bare.end(), {{0, 0x1F}, {'"', '"'}, {'\\', '\\'}});
      for (char32_t code = 0; code <= '\\'; ++code) {
        const bool is_escaped = code < ' ' || code == '"' || code == '\\';
        if (is_escaped && set.Has(code)) options.push_back(Character(code));
      }
    }
    const CharSet bare = set & ~CharSet(std::move(not_bare));
    std::string ranges;
    for (const CharSet::Span span : bare.spans()) {
      ranges += fmt::format("\\x{{{:X}}}-\\x{{{:X}}}", uint32_t{span.first},
                            uint32_t{span.last});
    }
    if (!ranges.empty()) options.push_back("/[" + ranges + "]/");
    return options.empty() ? OrNothing("") : Name(Join(options, " | "));
  }

  const Spelling spelling_;
  LarkWriter& writer_;
  Effort& effort_;
  const std::string any_;
  const std::string anything_;
  const std::string any_bytes_;
};

}  // namespace

bool TextSet::MayBeEmpty() const {
  if (length.empty() || !not_patterns.empty() || patterns.size() > 1) {
    return true;
  }
  if (patterns.empty()) return length.max == 0 && !not_texts.empty();
  const Regex& regex = *patterns[0];
  return !not_texts.empty() || (regex.has_assertions && !IsWhole(regex)) ||
         !length.Has(regex.length.min) || HasEmptyClass(regex);
}

std::string Spell(std::string_view text, Spelling spelling) {
  const std::string quote = spelling == Spelling::kJson ? "\"" : "";
  return quote + Escaped(text, spelling) + quote;
}

std::string WriteTexts(const TextSet& texts, Spelling spelling,
                       LarkWriter& writer, Effort& effort) {
  const auto quoted = [spelling](const std::string& content) {
    if (spelling == Spelling::kRaw) return content;
    return fmt::format(R"("\"" ({}) "\"")", content);
  };
  if (texts.patterns.empty() && texts.not_patterns.empty() &&
      texts.not_texts.empty()) {
    const std::string any = writer.Terminal(
        std::string(spelling == Spelling::kJson ? kAnyJsonCharacter
                                                : "/(?s:.)/"),
        effort);
    return writer.Terminal(quoted(Repeated(any, texts.length)), effort);
  }
  RegexWriter regexes(spelling, writer, effort);
  std::vector<std::string> conditions;
  // An intersection makes masks slower, so leave out a length that is implied.
  bool needs_length = true;
  for (const Regex* regex : texts.patterns) {
    conditions.push_back(regexes.Somewhere(*regex, /*surely=*/true));
    const int64_t max = IsWhole(*regex) ? regex->length.max : Range::kNoLimit;
    needs_length &=
        !texts.length.Has(regex->length.min) || !texts.length.Has(max);
  }
  if (needs_length) {
    conditions.push_back(Repeated(regexes.any_character(), texts.length));
  }
  for (const Regex* regex : texts.not_patterns) {
    conditions.push_back("~" + regexes.Somewhere(*regex, /*surely=*/false));
  }
  std::string body = quoted(Join(conditions, " & "));
  // llguidance's fast masks need these outside the quotes.
  std::vector<std::string> exceptions;
  exceptions.reserve(texts.not_texts.size());
  for (const std::string_view text : texts.not_texts) {
    exceptions.push_back(Literal(Spell(text, spelling)));
  }
  if (!exceptions.empty()) body += " & ~(" + AnyOf(exceptions) + ")";
  return writer.Terminal(std::move(body), effort);
}

std::string WriteWholeMatches(const Regex& regex, LarkWriter& writer,
                              Effort& effort) {
  return RegexWriter(Spelling::kRaw, writer, effort).Whole(regex);
}

}  // namespace quire::scheduler::lark
