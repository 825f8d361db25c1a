// CPU attention takes keys in tiles and splits, aligned to absolute positions.

#ifndef QUIRE_KERNELS_CPU_ATTENTION_KV_SPLIT_H_
#define QUIRE_KERNELS_CPU_ATTENTION_KV_SPLIT_H_

#include <algorithm>
#include <cstdint>

#include "kernels/kv_cache.h"

namespace quire::kernels {

inline constexpr int kKvTile = 16;
// Softmax runs over one split at a time, and the splits' states are merged in
// order. Prefill and decode both do this, so they agree bit for bit.
inline constexpr int kKvSplit = 256;

// Positions [begin, end).
struct KeyRange {
  int begin = 0;
  int end = 0;

  bool empty() const { return begin >= end; }
};

// Returns the part of `keys` that lies in split number `split`.
inline KeyRange WithinSplit(int split, KeyRange keys) {
  return {std::max(keys.begin, split * kKvSplit),
          std::min(keys.end, (split + 1) * kKvSplit)};
}

// Some live tokens of one sequence and kv-head, within one split.
struct KvSplit {
  const int32_t* block_table = nullptr;
  int head = 0;
  KeyRange range;
};

// Walks along a sequence's blocks, without a division at each step.
class BlockCursor {
 public:
  BlockCursor(const KvCacheView& cache, const KvSplit& split, int position)
      : block_size_(cache.shape.block_size),
        entry_(split.block_table + position / block_size_),
        token_(position % block_size_) {}

  int64_t block() const { return *entry_; }
  int token() const { return token_; }
  int left_in_block() const { return block_size_ - token_; }

  // `tokens` must be at most left_in_block().
  void Advance(int tokens) {
    token_ += tokens;
    if (token_ < block_size_) return;
    token_ = 0;
    ++entry_;
  }

 private:
  int block_size_;
  const int32_t* entry_;
  int token_;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_KV_SPLIT_H_
