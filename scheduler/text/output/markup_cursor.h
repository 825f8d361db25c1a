#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_MARKUP_CURSOR_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_MARKUP_CURSOR_H_

#include <cstddef>
#include <string_view>

#include "scheduler/text/output/tool_format.h"

namespace quire::scheduler {

// The longest runs that `~` and `#` stand for. Without a bound, a small model
// can write white space until it runs out of tokens.
inline constexpr int kMaxMarkupSpace = 20;
inline constexpr int kMaxMarkupId = 40;

inline bool IsJsonSpace(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

inline bool IsWordByte(char byte) {
  return (byte >= '0' && byte <= '9') || (byte >= 'A' && byte <= 'Z') ||
         (byte >= 'a' && byte <= 'z') || byte == '_' || byte == '-';
}

// Matches Markup, a byte at a time.
class MarkupCursor {
 public:
  explicit MarkupCursor(Markup markup = {}) : rest_(markup) {}

  // Returns whether `byte` is the next of the markup. If it is not, done() says
  // whether the markup ended before it.
  bool Advance(char byte) {
    for (; !rest_.empty(); rest_.remove_prefix(1), run_ = 0) {
      if (rest_[0] == '~') {
        if (IsJsonSpace(byte) && ++run_ <= kMaxMarkupSpace) return true;
      } else if (rest_[0] == '#') {
        if (IsWordByte(byte) && ++run_ <= kMaxMarkupId) return true;
      } else {
        if (byte != rest_[0]) return false;
        rest_.remove_prefix(1);
        return true;
      }
    }
    return false;
  }

  bool done() const { return rest_.empty(); }
  size_t remaining() const { return rest_.size(); }

 private:
  Markup rest_;
  int run_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_MARKUP_CURSOR_H_
