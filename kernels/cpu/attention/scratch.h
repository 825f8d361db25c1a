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
// The room for the states that the pieces of long tasks save in one call.
inline constexpr int64_t kSavedStateBytes = 16 << 20;

// One query's softmax over some of its keys, not yet divided by its total.
struct SoftmaxState {
  float largest;  // The score that has weight 1.
  // The sum of the weights, per SIMD lane. Only the output adds up the lanes.
  alignas(64) float totals[kKvTile];
  alignas(64) float values[kMaxValueDim + kTileOverrun];  // The weighted sum.
};

// An array of states, each truncated after the `width` values that it uses.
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
  // The left operands of the two products, as Dot::Left.
  alignas(64) std::byte q[kMaxTaskRows * kQueryStride * sizeof(float)];
  alignas(64) std::byte weights[kQueryTileRows * kLogitStride * sizeof(float)];
  SplitCopies copies;
  alignas(64) float rotated_keys[kKvSplit * kMaxKeyDim];  // For fused RoPE.
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_SCRATCH_H_
