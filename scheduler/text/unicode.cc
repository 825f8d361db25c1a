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

constexpr size_t kMaxCharacterBytes = 4;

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
  NormalizingWriter(NormalForm form, std::string& text, MemoryCharge& charge)
      : form_(form),
        text_(text),
        text_charge_(charge),
        run_charge_(charge.meter()) {}

  absl::Status Add(char32_t code) {
    // The longest decomposition has 18 characters.
    std::array<int32_t, 32> parts;
    const auto options = static_cast<utf8proc_option_t>(
        UTF8PROC_DECOMPOSE | (form_.compatibility ? UTF8PROC_COMPAT : 0));
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(),
                                               options, nullptr);
    QUIRE_CHECK(count >= 0 && count <= std::ssize(parts));
    QUIRE_RETURN_IF_ERROR(run_charge_.MakeRoom(run_, count));
    run_.insert(run_.end(), parts.begin(), parts.begin() + count);
    return absl::OkStatus();
  }

  // These two write characters as they are. Flush first.
  absl::Status Write(char32_t code) {
    const size_t size = code < 0x80 ? 1 : kMaxCharacterBytes;
    QUIRE_RETURN_IF_ERROR(text_charge_.MakeRoom(text_, size));
    AppendUtf8(code, text_);
    return absl::OkStatus();
  }

  absl::Status Write(std::string_view characters) {
    QUIRE_RETURN_IF_ERROR(text_charge_.MakeRoom(text_, characters.size()));
    text_ += characters;
    return absl::OkStatus();
  }

  absl::Status Flush() {
    if (run_.size() > 1) {
      MemoryCharge sort_buffer(run_charge_.meter());
      QUIRE_RETURN_IF_ERROR(sort_buffer.Add(run_.size() * sizeof(int32_t)));
      OrderMarks();
      if (form_.compose) {
        run_.resize(utf8proc_normalize_utf32(
            run_.data(), std::ssize(run_),
            static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE |
                                           UTF8PROC_STABLE)));
      }
    }
    for (const int32_t code : run_) QUIRE_RETURN_IF_ERROR(Write(code));
    run_.clear();
    return absl::OkStatus();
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
  MemoryCharge& text_charge_;
  MemoryCharge run_charge_;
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

bool HasNewCharacters(std::string_view text) {
  for (size_t offset = 0; offset < text.size();) {
    if (CharacterSize(text[offset]) == 1) {
      offset += AsciiPrefixSize(text.substr(offset));
    } else if (FindRange(kNewCharacters, NextCharacter(text, offset))) {
      return true;
    }
  }
  return false;
}

std::string WithOlderCharacters(std::string_view text) {
  std::string older(text);
  for (size_t offset = 0; offset < text.size();) {
    const size_t start = offset;
    const CodeRange* range =
        FindRange(kNewCharacters, NextCharacter(text, offset));
    if (range == nullptr) continue;
    std::string stand_in;
    AppendUtf8(range->stand_in, stand_in);
    older.replace(start, offset - start, stand_in);
  }
  return older;
}

absl::StatusOr<std::string> ToLowercase(std::string_view text,
                                        MemoryCharge& charge) {
  std::string lower;
  QUIRE_RETURN_IF_ERROR(
      charge.MakeRoom(lower, text.size() + kMaxCharacterBytes));
  for (size_t offset = 0; offset < text.size();) {
    QUIRE_RETURN_IF_ERROR(charge.MakeRoom(lower, kMaxCharacterBytes));
    const char32_t code = NextCharacter(text, offset);
    const CodeRange* capital = FindRange(kNewCapitals, code);
    AppendUtf8(capital ? capital->stand_in : utf8proc_tolower(code), lower);
    // The one letter whose lower case is two characters.
    if (code == U'İ') lower += "\u0307";
  }
  return lower;
}

absl::StatusOr<std::string> ToNormalForm(std::string_view text, NormalForm form,
                                         MemoryCharge& charge) {
  std::string normal;
  QUIRE_RETURN_IF_ERROR(
      charge.MakeRoom(normal, text.size() + kMaxCharacterBytes));
  NormalizingWriter writer(form, normal, charge);
  for (size_t offset = 0; offset < text.size();) {
    // An ASCII character never composes with the character before it, nor with
    // an ASCII character after it.
    if (CharacterSize(text[offset]) == 1) {
      const size_t size = AsciiPrefixSize(text.substr(offset)) - 1;
      QUIRE_RETURN_IF_ERROR(writer.Flush());
      QUIRE_RETURN_IF_ERROR(writer.Write(text.substr(offset, size)));
      offset += size;
    }
    const char32_t code = NextCharacter(text, offset);
    const bool stays = IsBarrier(code);
    if (stays) QUIRE_RETURN_IF_ERROR(writer.Flush());
    QUIRE_RETURN_IF_ERROR(charge.meter().Spend(1));
    QUIRE_RETURN_IF_ERROR(stays ? writer.Write(code) : writer.Add(code));
  }
  QUIRE_RETURN_IF_ERROR(writer.Flush());
  return normal;
}

}  // namespace quire::scheduler
