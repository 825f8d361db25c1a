#ifndef QUIRE_KERNELS_CPU_ATTENTION_ROPE_TABLE_H_
#define QUIRE_KERNELS_CPU_ATTENTION_ROPE_TABLE_H_

#include <cstdint>
#include <vector>

#include "kernels/attention_params.h"
#include "kernels/cpu/attention/kv_split.h"

namespace quire::kernels {

// The angles of fused RoPE. A key's angle is that of its split's first position
// plus that of its offset in the split, so no key needs a sine of its own.
class RopeTable {
 public:
  // The cosine and sine of each pair's angle at one position.
  struct Angles {
    float cos[kMaxHeadDim / 2];
    float sin[kMaxHeadDim / 2];
  };

  // Builds the table, unless the frequencies are those of the previous call.
  void Prepare(const FusedRope& rope, const KvShape& shape);

  int pairs() const { return static_cast<int>(frequencies_.size()); }
  int FirstOf(int pair) const {
    return first_rotated_ + (interleaved() ? 2 * pair : pair);
  }
  int SecondOf(int pair) const {
    return FirstOf(pair) + (interleaved() ? 1 : pairs());
  }

  void AnglesAt(int64_t position, Angles& angles) const;
  void Rotate(const Angles& angles, float* head) const;

  // Returns a pair's cosines, then sines, for the kKvTile offsets of a tile.
  const float* InTile(int tile, int pair) const {
    return &in_split_[(tile * pairs() + pair) * 2 * kKvTile];
  }

 private:
  bool interleaved() const { return rope_.pairs == RopePairs::kInterleaved; }

  FusedRope rope_;
  int first_rotated_ = 0;  // The first rotated element of a head.
  std::vector<double> frequencies_;
  std::vector<float> in_split_;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_ROPE_TABLE_H_
