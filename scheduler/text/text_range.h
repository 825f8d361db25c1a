#ifndef QUIRE_SCHEDULER_TEXT_TEXT_RANGE_H_
#define QUIRE_SCHEDULER_TEXT_TEXT_RANGE_H_

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace quire::scheduler {

// Byte offsets, on the edges of characters. An empty range overlaps those that
// have it strictly inside.
struct TextRange {
  size_t begin = 0;
  size_t end = 0;
};

// Those of `ranges`, which are in order and apart, that overlap `part`.
inline std::span<const TextRange> Overlapping(std::span<const TextRange> ranges,
                                              TextRange part) {
  const auto first = std::partition_point(
      ranges.begin(), ranges.end(),
      [&](TextRange range) { return range.end <= part.begin; });
  return {first,
          std::partition_point(first, ranges.end(), [&](TextRange range) {
            return range.begin < part.end;
          })};
}

// A prompt, and the parts of it that must not become control tokens.
struct GuardedText {
  std::string text;
  std::vector<TextRange> guarded;  // In order, and apart.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TEXT_RANGE_H_
