#include "scheduler/text/jinja/word_wrap.h"

#include <utility>

#include "common/utf8.h"
#include "scheduler/text/jinja/characters.h"
#include "scheduler/text/jinja/error.h"

namespace quire::scheduler::jinja {
namespace {

// Positions count characters.
class Wrapper {
 public:
  Wrapper(const Value& line, const WrapStyle& style)
      : line_(line), style_(style) {
    Budget::Spend(1 + line.text().size());
    for (size_t offset = 0; offset < line.text().size();) {
      offsets_.push_back(offset);
      codes_.push_back(NextCharacter(line.text(), offset));
    }
    offsets_.push_back(line.text().size());
    for (int64_t end = 0; end < size();) {
      end = EndOfChunk(end);
      chunk_ends_.push_back(end);
    }
  }

  Values Lines() const {
    Values lines;
    size_t chunk = 0;  // The one that holds `begin`.
    for (int64_t begin = 0; begin < size();) {
      Budget::Spend();
      if (!lines.empty() && IsBlank(begin, chunk_ends_[chunk])) {
        begin = chunk_ends_[chunk++];
      }
      int64_t last = begin;  // Where the line's last piece starts.
      int64_t end = begin;
      for (; chunk < chunk_ends_.size() &&
             chunk_ends_[chunk] - begin <= style_.width;
           ++chunk) {
        last = std::exchange(end, chunk_ends_[chunk]);
      }
      if (chunk < chunk_ends_.size() &&
          chunk_ends_[chunk] - end > style_.width) {
        if (style_.break_long_words) {
          last = std::exchange(end, BreakInWord(end, begin + style_.width));
        } else if (end == begin) {
          end = chunk_ends_[chunk++];
        }
      }
      const int64_t shown = IsBlank(last, end) ? last : end;
      if (shown > begin) {
        lines.push_back(line_.Part(line_.text().substr(
            offsets_[begin], offsets_[shown] - offsets_[begin])));
      }
      begin = end;
    }
    return lines;
  }

 private:
  int64_t size() const { return std::ssize(codes_); }
  char32_t At(int64_t i) const { return i >= 0 && i < size() ? codes_[i] : 0; }
  bool SpaceAt(int64_t i) const {
    return At(i) == ' ' || (At(i) >= '\t' && At(i) <= '\r');
  }
  bool LetterAt(int64_t i) const {
    return IsWordPart(At(i)) && !IsDecimal(At(i));
  }

  bool IsBlank(int64_t begin, int64_t end) const {
    for (; begin < end && IsSpace(At(begin)); ++begin) Budget::Spend();
    return begin == end;
  }

  // The end of a dash of several hyphens between words, or else `begin`.
  int64_t EndOfDash(int64_t begin) const {
    const char32_t before = At(begin - 1);
    if (At(begin) != '-' ||
        (!IsWordPart(before) && std::u32string_view(U"!\"'&.,?").find(before) ==
                                    std::u32string_view::npos)) {
      return begin;
    }
    int64_t end = begin;
    while (At(end) == '-') ++end;
    return end - begin > 1 && IsWordPart(At(end)) ? end : begin;
  }

  bool HyphenJoinsWordsAt(int64_t i) const {
    return At(i) == '-' && LetterAt(i - 1) &&
           (LetterAt(i - 2) || (At(i - 2) == '-' && LetterAt(i - 3))) &&
           LetterAt(i + 1) && LetterAt(i + (At(i + 2) == '-' ? 3 : 2));
  }

  // A chunk is a run of white space, a dash, or a word up to a hyphen.
  int64_t EndOfChunk(int64_t begin) const {
    const bool space = SpaceAt(begin);
    const bool hyphens = style_.break_on_hyphens && !space;
    if (hyphens && EndOfDash(begin) > begin) return EndOfDash(begin);
    int64_t end = begin + 1;
    for (; end < size() && SpaceAt(end) == space; ++end) {
      if (hyphens && HyphenJoinsWordsAt(end)) return end + 1;
      if (hyphens && EndOfDash(end) > end) break;
    }
    return end;
  }

  // After the last hyphen that fits and has more than hyphens before it.
  int64_t BreakInWord(int64_t begin, int64_t limit) const {
    Budget::SpendOnCharacters(limit - begin);
    while (begin < limit && At(begin) == '-') ++begin;
    for (int64_t end = limit; style_.break_on_hyphens && end > begin; --end) {
      if (At(end - 1) == '-') return end;
    }
    return limit;
  }

  const Value& line_;
  const WrapStyle& style_;
  Vector<char32_t> codes_;
  Vector<size_t> offsets_;
  Vector<int64_t> chunk_ends_;
};

}  // namespace

Values WrapWords(const Value& line, const WrapStyle& style) {
  if (style.width <= 0) Fail("wordwrap needs a width above zero");
  return Wrapper(line, style).Lines();
}

}  // namespace quire::scheduler::jinja
