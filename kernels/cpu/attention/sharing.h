// Finds the sequences of a batch whose block tables have a common prefix.

#ifndef QUIRE_KERNELS_CPU_ATTENTION_SHARING_H_
#define QUIRE_KERNELS_CPU_ATTENTION_SHARING_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/attention_params.h"
#include "kernels/cpu/attention/kv_split.h"

namespace quire::kernels {

// A shorter prefix saves less than reordering the sequences costs in locality.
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

// Returns the full blocks of `seq`, or none if it has no query, if its window
// has moved past its first key, or if keys have per-sequence RoPE offsets.
std::span<const int32_t> SharableBlocks(const AttentionParams& params, int seq);

// Lists the sequences that have queries and keys, with those that share a
// prefix adjacent. A sequence with over `max_tokens` queries shares nothing.
void ListBySharing(const AttentionParams& params, int max_tokens,
                   std::vector<SharingSequence>& list);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_SHARING_H_
