#include "common/step/limits.h"

#include "common/rounding.h"

namespace quire {

int64_t StepLimits::MaxBlocksHeld(int32_t group, int64_t num_entries,
                                  int32_t num_tokens) const {
  const CacheSpec& spec = cache_groups[group];
  if (!spec.is_window()) return num_entries;
  // The first token that is seen may stand anywhere in its block.
  const int64_t after_first = int64_t{spec.window} + num_tokens - 2;
  return std::min(num_entries, DivideUp<int64_t>(after_first, block_size) + 1);
}

int32_t StepLimits::max_length() const {
  const auto fits = [this](int64_t num_entries) {
    int64_t needed = 0;
    for (int32_t group = 0; group < num_groups(); ++group) {
      needed += MaxBlocksHeld(group, num_entries, /*num_tokens=*/1);
    }
    return needed <= num_blocks;
  };
  if (block_size == 0) return 0;
  // Bisects for the longest block table that fits.
  int64_t low = 0;
  int64_t high = DivideUp<int64_t>(max_model_len, block_size);
  while (low < high) {
    const int64_t middle = (low + high + 1) / 2;
    if (fits(middle)) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return std::min<int64_t>(low * block_size, max_model_len);
}

}  // namespace quire
