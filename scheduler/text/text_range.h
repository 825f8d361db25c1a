#ifndef QUIRE_SCHEDULER_TEXT_TEXT_RANGE_H_
#define QUIRE_SCHEDULER_TEXT_TEXT_RANGE_H_

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <vector>

namespace quire::scheduler {

// A half-open range of byte offsets, both at character boundaries. An empty
// range overlaps the ranges that strictly contain it.
struct TextRange {
  size_t begin = 0;
  size_t end = 0;
};

// Returns the `ranges` that overlap `part`. They must be sorted and disjoint.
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
  std::vector<TextRange> guarded;  // Sorted and disjoint.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_TEXT_TEXT_RANGE_H_
