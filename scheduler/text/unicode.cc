#include "scheduler/text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "common/status.h"
#include "common/utf8.h"

namespace quire::scheduler {
namespace {

struct CodeRange {
  char32_t first;
  char32_t last;
  char32_t stand_in = 0;
};

// kNewCharacters, kNewCapitals and kNeverNormalized, all sorted.
#include "scheduler/text/unicode_versions.inc"

const CodeRange* FindRange(std::span<const CodeRange> ranges, char32_t code) {
  if (code < ranges.front().first) return nullptr;
  const auto found = std::partition_point(
      ranges.begin(), ranges.end(),
      [code](const CodeRange& range) { return range.last < code; });
  return found != ranges.end() && found->first <= code ? &*found : nullptr;
}

bool IsSpace(char32_t code) {
  if ((code >= '\t' && code <= '\r') || code == 0x85) return true;
  const utf8proc_category_t category = utf8proc_category(code);
  return category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP;
}

// Whether normalizing leaves `code` alone and never combines or reorders
// characters across it.
bool IsBarrier(char32_t code) {
  // utf8proc 2.8 takes this vowel for a Hangul final, and drops it.
  constexpr char32_t kJungseongOYae = 0x11A7;
  return code == kJungseongOYae ||
         FindRange(kNeverNormalized, code) != nullptr ||
         FindRange(kNewCharacters, code) != nullptr;
}

// Normalizes a run of characters at a time. utf8proc_map would do all of this
// in one call, but it takes quadratic time to sort combining marks.
class NormalizingWriter {
 public:
  NormalizingWriter(NormalForm form, std::string& text)
      : form_(form), text_(text) {}

  void Add(char32_t code) {
    // The longest decomposition has 18 characters.
    std::array<int32_t, 32> parts;
    const auto options = static_cast<utf8proc_option_t>(
        UTF8PROC_DECOMPOSE | (form_.compatibility ? UTF8PROC_COMPAT : 0));
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(),
                                               options, nullptr);
    QUIRE_CHECK(count >= 0 && count <= std::ssize(parts));
    run_.insert(run_.end(), parts.begin(), parts.begin() + count);
  }

  void Flush() {
    if (run_.size() > 1) {
      OrderMarks();
      if (form_.compose) {
        run_.resize(utf8proc_normalize_utf32(
            run_.data(), std::ssize(run_),
            static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE |
                                           UTF8PROC_STABLE)));
      }
    }
    for (const int32_t code : run_) AppendUtf8(code, text_);
    run_.clear();
  }

 private:
  static int CombiningClass(int32_t code) {
    return utf8proc_get_property(code)->combining_class;
  }

  void OrderMarks() {
    for (auto mark = run_.begin(); mark != run_.end();) {
      const auto starter = std::find_if(
          mark, run_.end(), [](int32_t c) { return CombiningClass(c) == 0; });
      if (starter - mark > 1) {
        std::stable_sort(mark, starter, [](int32_t a, int32_t b) {
          return CombiningClass(a) < CombiningClass(b);
        });
      }
      mark = starter == run_.end() ? starter : starter + 1;
    }
  }

  NormalForm form_;
  std::string& text_;
  std::vector<int32_t> run_;
};

}  // namespace

size_t SkipSpaceForward(std::string_view text, size_t offset) {
  size_t next = offset;
  while (next < text.size() && IsSpace(NextCharacter(text, next))) {
    offset = next;
  }
  return offset;
}

size_t SkipSpaceBackward(std::string_view text, size_t offset) {
  size_t next = offset;
  while (next > 0 && IsSpace(PreviousCharacter(text, next))) offset = next;
  return offset;
}

bool IsWordCharacter(char32_t code) {
  // The zero-width joiners, and letters in circles and squares, count too.
  static constexpr CodeRange kOthers[] = {{0x200C, 0x200D},
                                          {0x24B6, 0x24E9},
                                          {0x1F130, 0x1F149},
                                          {0x1F150, 0x1F169},
                                          {0x1F170, 0x1F189}};
  if (const CodeRange* range = FindRange(kNewCharacters, code)) {
    code = range->stand_in;
  }
  const utf8proc_category_t category = utf8proc_category(code);
  return (category >= UTF8PROC_CATEGORY_LU &&
          category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC ||
         FindRange(kOthers, code) != nullptr;
}

std::optional<std::string> WithOlderCharacters(std::string_view text) {
  std::optional<std::string> older;
  for (size_t offset = 0; offset < text.size();) {
    const size_t start = offset;
    const CodeRange* range =
        FindRange(kNewCharacters, NextCharacter(text, offset));
    if (range == nullptr) continue;
    if (!older) older.emplace(text);
    std::string stand_in;
    AppendUtf8(range->stand_in, stand_in);
    older->replace(start, offset - start, stand_in);
  }
  return older;
}

std::string ToLowercase(std::string_view text) {
  std::string lower;
  lower.reserve(text.size());
  for (size_t offset = 0; offset < text.size();) {
    const char32_t code = NextCharacter(text, offset);
    const CodeRange* capital = FindRange(kNewCapitals, code);
    AppendUtf8(capital ? capital->stand_in : utf8proc_tolower(code), lower);
    // The one letter whose lower case is two characters.
    if (code == U'İ') lower += "\u0307";
  }
  return lower;
}

std::string ToNormalForm(std::string_view text, NormalForm form) {
  std::string normal;
  normal.reserve(text.size());
  NormalizingWriter writer(form, normal);
  for (size_t offset = 0; offset < text.size();) {
    const char32_t code = NextCharacter(text, offset);
    // An ASCII character never composes with the character before it, nor with
    // an ASCII character after it.
    const bool ascii = code < 0x80;
    const bool stays =
        ascii ? offset == text.size() || CharacterSize(text[offset]) == 1
              : IsBarrier(code);
    if (ascii || stays) writer.Flush();
    if (stays) {
      AppendUtf8(code, normal);
    } else {
      writer.Add(code);
    }
  }
  writer.Flush();
  return normal;
}

}  // namespace quire::scheduler
