#include "scheduler/text/jinja/characters.h"

#include <utf8proc.h>

#include <array>
#include <span>

#include "common/utf8.h"

namespace quire::scheduler::jinja {
namespace {

constexpr char32_t kDottedCapitalI = 0x130;
constexpr char32_t kCapitalSigma = 0x3A3;
constexpr char32_t kFinalSigma = 0x3C2;
constexpr char32_t kCapitalSharpS = 0x1E9E;

bool InCategories(char32_t code, utf8proc_category_t first,
                  utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= first && category <= last;
}

// What full case folding makes of one character.
class Folded {
 public:
  explicit Folded(char32_t code)
      : size_(utf8proc_decompose_char(code, codes_.data(), codes_.size(),
                                      UTF8PROC_CASEFOLD, nullptr)) {}

  std::span<const int32_t> codes() const { return {codes_.data(), size_}; }

 private:
  std::array<int32_t, 4> codes_{};
  size_t size_;
};

// utf8proc maps one character to one. Those that become several, as "ß" becomes
// "SS", are those that fold to several.
void AppendUpper(char32_t code, bool title, Text& out) {
  Budget::Spend();
  const Folded folded(code);
  const bool has_title_form =
      title && utf8proc_totitle(code) != utf8proc_tolower(code) && code != U'ß';
  if (folded.codes().size() == 1 || code == kDottedCapitalI ||
      code == kCapitalSharpS || has_title_form) {
    AppendCharacter(title ? utf8proc_totitle(code) : utf8proc_toupper(code),
                    out);
    return;
  }
  bool raised = false;
  for (const int32_t part : folded.codes()) {
    AppendCharacter(title && raised ? part : utf8proc_toupper(part), out);
    raised = raised || CaseOf(part) != Case::kNone;
  }
}

bool IsCaseIgnorable(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(code);
  return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_ME ||
         category == UTF8PROC_CATEGORY_CF || category == UTF8PROC_CATEGORY_LM ||
         category == UTF8PROC_CATEGORY_SK ||
         std::u32string_view(U"'.:·‘’").find(code) != std::u32string_view::npos;
}

// Whether the character from `begin` to `end` is the last letter of a word.
bool EndsWord(std::string_view text, size_t begin, size_t end) {
  char32_t before = '.';
  while (begin > 0 && IsCaseIgnorable(before)) {
    before = PreviousCharacter(text, begin);
  }
  char32_t after = '.';
  while (end < text.size() && IsCaseIgnorable(after)) {
    after = NextCharacter(text, end);
  }
  return CaseOf(before) != Case::kNone && CaseOf(after) == Case::kNone;
}

// kNone leaves a character as it is.
Case TargetCase(Recasing recasing, Case own, bool first, bool after_cased) {
  switch (recasing) {
    case Recasing::kUpper:
      return Case::kUpper;
    case Recasing::kCapitalize:
      return first ? Case::kTitle : Case::kLower;
    case Recasing::kTitle:
      return after_cased ? Case::kLower : Case::kTitle;
    case Recasing::kSwap:
      return own == Case::kLower   ? Case::kUpper
             : own == Case::kUpper ? Case::kLower
                                   : Case::kNone;
    default:
      return Case::kLower;
  }
}

}  // namespace

bool IsSpace(char32_t code) {
  if (code < 0x80) {
    return (code >= '\t' && code <= '\r') || (code >= 0x1C && code <= ' ');
  }
  return code == 0x85 ||
         InCategories(code, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool IsLineBreak(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) ||
         code == 0x85 || code == 0x2028 || code == 0x2029;
}

bool IsLetter(char32_t code) {
  return InCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO);
}

bool IsDecimal(char32_t code) {
  return utf8proc_category(code) == UTF8PROC_CATEGORY_ND;
}

bool IsDigit(char32_t code) {
  constexpr std::u32string_view kOthers = U"⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉⓪①②③④⑤⑥⑦⑧⑨";
  return IsDecimal(code) || kOthers.find(code) != std::u32string_view::npos;
}

bool IsNumeric(char32_t code) {
  constexpr std::u32string_view kIdeographs =
      U"零一二三四五六七八九十百千万萬億亿兆";
  return InCategories(code, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO) ||
         kIdeographs.find(code) != std::u32string_view::npos;
}

bool IsAlphanumeric(char32_t code) { return IsLetter(code) || IsNumeric(code); }

bool IsWordPart(char32_t code) { return code == '_' || IsAlphanumeric(code); }

bool IsPrintable(char32_t code) {
  return code == ' ' ||
         InCategories(code, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

Case CaseOf(char32_t code) {
  if (code >= 'a' && code <= 'z') return Case::kLower;
  if (code < 0x80)
    return code >= 'A' && code <= 'Z' ? Case::kUpper : Case::kNone;
  const auto same = static_cast<int32_t>(code);
  const utf8proc_category_t category = utf8proc_category(same);
  if (category == UTF8PROC_CATEGORY_LT) return Case::kTitle;
  if (category == UTF8PROC_CATEGORY_LU || utf8proc_tolower(same) != same) {
    return Case::kUpper;
  }
  if (category == UTF8PROC_CATEGORY_LL || utf8proc_toupper(same) != same ||
      code == U'ª' || code == U'º') {
    return Case::kLower;
  }
  return Case::kNone;
}

Text Recase(std::string_view text, Recasing recasing) {
  Budget::Spend(1 + text.size() / 2);
  Text out;
  bool after_cased = false;
  for (size_t end = 0; end < text.size();) {
    const size_t begin = end;
    const char32_t code = NextCharacter(text, end);
    const Case own = CaseOf(code);
    const Case target = TargetCase(recasing, own, begin == 0, after_cased);
    after_cased = own != Case::kNone;
    if (own == Case::kNone || target == Case::kNone) {
      out += text.substr(begin, end - begin);
    } else if (code < 0x80) {
      out += static_cast<char>(target == Case::kLower ? code | 0x20
                                                      : code & ~0x20);
    } else if (target != Case::kLower) {
      AppendUpper(code, target == Case::kTitle, out);
    } else if (recasing == Recasing::kFold || code == kDottedCapitalI) {
      const Folded folded(code);
      for (const int32_t part : folded.codes()) AppendCharacter(part, out);
    } else if (code == kCapitalSigma && EndsWord(text, begin, end)) {
      AppendCharacter(kFinalSigma, out);
    } else {
      AppendCharacter(utf8proc_tolower(code), out);
    }
  }
  return out;
}

void AppendCharacter(char32_t code, Text& out) {
  std::string bytes;
  AppendUtf8(code, bytes);
  out += bytes;
}

}  // namespace quire::scheduler::jinja
