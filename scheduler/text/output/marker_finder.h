#ifndef QUIRE_SCHEDULER_TEXT_OUTPUT_MARKER_FINDER_H_
#define QUIRE_SCHEDULER_TEXT_OUTPUT_MARKER_FINDER_H_

#include <string>
#include <string_view>
#include <utility>

namespace quire::scheduler {

inline bool IsJsonSpace(char byte) {
  return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t';
}

// Looks for a tag such as "</think>", a byte at a time. It holds back what may
// be the tag's start, and the white space before that.
class MarkerFinder {
 public:
  enum class Result { kMaybe, kFound, kAbsent };

  // The first byte of `marker` must occur in it only once.
  explicit MarkerFinder(std::string_view marker) : marker_(marker) {}

  // Matches a marker that must come next, after any white space. On kAbsent,
  // `byte` is not consumed.
  Result Expect(char byte) {
    if (byte == marker_[matched_]) {
      ++matched_;
    } else if (matched_ > 0 || !IsJsonSpace(byte)) {
      return Result::kAbsent;
    }
    held_ += byte;
    return matched_ == marker_.size() ? Result::kFound : Result::kMaybe;
  }

  // Matches a marker anywhere, and returns whether `byte` completes one. Bytes
  // that are not part of a marker are appended to `text`.
  bool Search(char byte, std::string& text) {
    Result result = Expect(byte);
    if (result == Result::kAbsent) {
      text += Take();
      result = Expect(byte);
    }
    if (result == Result::kAbsent) text += byte;
    return result == Result::kFound;
  }

  // Whether more than white space is held.
  bool in_marker() const { return matched_ > 0; }

  // Returns the held bytes and resets the search. Call it after a match.
  std::string Take() {
    matched_ = 0;
    return std::exchange(held_, {});
  }

 private:
  std::string_view marker_;
  std::string held_;
  size_t matched_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_OUTPUT_MARKER_FINDER_H_
