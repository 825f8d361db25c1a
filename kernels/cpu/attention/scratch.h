#ifndef QUIRE_KERNELS_CPU_ATTENTION_SCRATCH_H_
#define QUIRE_KERNELS_CPU_ATTENTION_SCRATCH_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/attention/kv_tiles.h"
#include "kernels/cpu/attention/plan.h"

namespace quire::kernels {

// The most lanes that a register tile may write past the end of a row.
inline constexpr int kTileOverrun = 64;
// For the states that the pieces of long contexts save in one call.
inline constexpr int64_t kSavedStateBytes = 16 << 20;

// One query's softmax over some of its keys, not yet divided by its total.
struct SoftmaxState {
  float largest;  // The score that has weight 1.
  // Of the weights, by SIMD lane. Only the output needs their sum.
  alignas(64) float totals[kKvTile];
  alignas(64) float values[kMaxValueDim + kTileOverrun];  // Weighted and added.
};

// States packed together, each cut off after the values that it uses.
class SavedStates {
 public:
  SavedStates(void* memory, int width)
      : memory_(static_cast<std::byte*>(memory)),
        stride_(offsetof(SoftmaxState, values) + width * sizeof(float)) {}

  int64_t capacity() const {
    return (kSavedStateBytes - sizeof(SoftmaxState)) / stride_;
  }

  void Put(int64_t index, const SoftmaxState& state) const {
    std::memcpy(memory_ + index * stride_, &state, stride_);
  }

  const SoftmaxState& Get(int64_t index) const {
    return *reinterpret_cast<const SoftmaxState*>(memory_ + index * stride_);
  }

 private:
  std::byte* memory_;
  int64_t stride_;
};

// One thread's working memory. Rows are padded away from a power of two,
// so that a column of them does not fall into one cache set.
struct AttentionScratch {
  static constexpr int kQueryStride = kMaxKeyDim + 32;
  static constexpr int kLogitStride = kKvSplit + kTileOverrun + 32;

  Query queries[kMaxTaskRows];
  SoftmaxState merged[kMaxTaskRows];
  SoftmaxState latest[kQueryTileRows];
  alignas(64) float logits[kQueryTileRows * kLogitStride];
  // These two hold a dot's left operands.
  alignas(64) std::byte q[kMaxTaskRows * kQueryStride * sizeof(float)];
  alignas(64) std::byte weights[kQueryTileRows * kLogitStride * sizeof(float)];
  SplitCopies copies;
  alignas(64) float rotated_keys[kKvSplit * kMaxKeyDim];  // For fused RoPE.
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_SCRATCH_H_
