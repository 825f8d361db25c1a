// Finds the sequences of a batch whose block tables begin alike.

#ifndef QUIRE_KERNELS_CPU_ATTENTION_SHARING_H_
#define QUIRE_KERNELS_CPU_ATTENTION_SHARING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/attention_params.h"
#include "kernels/cpu/attention/kv_split.h"

namespace quire::kernels {

// Less is not worth taking sequences out of the order of their memory.
inline constexpr int kMinSharedKeys = kKvSplit / 2;

struct SharingSequence {
  int seq = 0;
  // How many of its first keys lie in the same blocks as those of the sequence
  // listed before it: 0, or at least kMinSharedKeys.
  int shared_keys = 0;
};

inline int FirstVisibleKey(const AttentionParams& params, int position) {
  const bool slid =
      params.window_left != kNoWindow && position > params.window_left;
  return slid ? position - params.window_left : 0;
}

// The full blocks of `seq`. None if it has no query, if its window has left its
// start, or if keys are rotated by an offset for each sequence.
std::span<const int32_t> SharableBlocks(const AttentionParams& params, int seq);

// Lists each sequence that has queries and keys, so that any that share a
// prefix are neighbours. Those with over `most_tokens` queries share nothing.
void ListBySharing(const AttentionParams& params, int most_tokens,
                   std::vector<SharingSequence>& list);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_SHARING_H_
