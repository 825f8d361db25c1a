#include "scheduler/text/tokenizer/regex_dialect.h"

#include <algorithm>

#include "common/status.h"

namespace quire::scheduler {
namespace {

// Members of character classes. PCRE2's own \s has U+180E too, and its \w
// has no marks.
constexpr std::string_view kSpace =
    R"(\t-\r\x20\x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029})"
    R"(\x{202f}\x{205f}\x{3000})";
constexpr std::string_view kWord =
    R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{24b6}-\x{24e9}\x{1f130}-\x{1f149})"
    R"(\x{1f150}-\x{1f169}\x{1f170}-\x{1f189})";
// Outside a class, Oniguruma's \w has Latin-1's superscripts and fractions too.
constexpr std::string_view kLatin1Numbers = R"(\xb2\xb3\xb9\xbc-\xbe)";
constexpr std::string_view kHexDigit = "0-9A-Fa-f";

absl::Status Unsupported(std::string_view construct) {
  return InvalidArgument("uses {}, which is not supported", construct);
}

class Translator {
 public:
  explicit Translator(std::string_view pattern) : rest_(pattern) {}

  absl::StatusOr<std::string> Run() && {
    while (!rest_.empty()) {
      QUIRE_RETURN_IF_ERROR(Consume("\\")      ? Escape()
                            : class_depth_ > 0 ? InsideClass()
                                               : OutsideClass());
    }
    return std::move(result_);
  }

 private:
  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  bool Consume(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  std::string_view TakeBraces() {
    return Take(std::min(rest_.find('}'), rest_.size()) + 1);
  }

  absl::Status Escape() {
    const std::string_view name = Take(1);
    if (name == "s" || name == "S") return Set(kSpace, name == "S");
    if (name == "w" || name == "W") return Set(kWord, name == "W");
    if (name == "h" || name == "H") return Set(kHexDigit, name == "H");
    if (name.find_first_of("bBQEVyYO") == 0) {
      return Unsupported(fmt::format("\\{}", name));
    }
    if (name == "u") {
      result_ += fmt::format("\\x{{{}}}", Take(4));
    } else if (name == "v") {
      result_ += "\\x0b";
    } else if (name.find_first_of("pPx") == 0 && rest_.starts_with('{')) {
      Braced(name, TakeBraces());
    } else {
      result_ += fmt::format("\\{}", name);
    }
    return absl::OkStatus();
  }

  void Braced(std::string_view name, std::string_view braces) {
    // Without "sc:", PCRE2 also matches punctuation that the script shares with
    // others.
    const bool script = name != "x" && braces.size() > std::size("{Lu}") - 1 &&
                        braces[1] != '^';
    result_ +=
        fmt::format("\\{}{{{}{}", name, script ? "sc:" : "", braces.substr(1));
  }

  absl::Status Set(std::string_view members, bool negated) {
    if (class_depth_ == 0) {
      result_ += fmt::format("[{}{}{}]", negated ? "^" : "", members,
                             members == kWord ? kLatin1Numbers : "");
    } else if (!negated) {
      result_ += members;
    } else if (members == kSpace) {
      result_ += "\\P{White_Space}";
    } else {
      return Unsupported("\\W or \\H inside a class");
    }
    return absl::OkStatus();
  }

  absl::Status InsideClass() {
    for (const std::string_view construct : {"&&", "[^", "[:"}) {
      if (rest_.starts_with(construct)) {
        return Unsupported(fmt::format("{} inside a class", construct));
      }
    }
    // A class within a class only adds its members.
    if (Consume("[")) {
      ++class_depth_;
    } else if (Consume("]")) {
      if (--class_depth_ == 0) result_ += ']';
    } else {
      result_ += Take(1);
    }
    return absl::OkStatus();
  }

  absl::Status OutsideClass() {
    if (Consume("[")) {
      class_depth_ = 1;
      result_ += Consume("^") ? "[^" : "[";
      if (Consume("]")) result_ += "\\]";
    } else if (Consume("(?m")) {
      result_ += "(?s";
    } else if (Consume("{,")) {
      result_ += "{0,";
    } else if (rest_.starts_with("(*")) {
      // This is a callout to Oniguruma, but a control verb to PCRE2.
      return Unsupported("(*...)");
    } else if (rest_.starts_with("}+")) {
      // This repeats a repeat in Oniguruma, but is possessive in PCRE2.
      return Unsupported("{n,m}+");
    } else {
      result_ += Take(1);
    }
    return absl::OkStatus();
  }

  std::string_view rest_;
  std::string result_;
  int class_depth_ = 0;
};

}  // namespace

absl::StatusOr<std::string> OnigurumaToPcre2(std::string_view pattern) {
  return Translator(pattern).Run();
}

}  // namespace quire::scheduler
