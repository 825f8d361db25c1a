#include "kernels/cpu/attention/rope_table.h"

#include <cmath>

namespace quire::kernels {

void RopeTable::Prepare(const FusedRope& rope, const KvShape& shape) {
  const int dim = RopeDim(shape);
  const bool same = dim == 2 * pairs() && rope.theta == rope_.theta &&
                    rope.scale == rope_.scale;
  rope_ = rope;
  first_rotated_ = shape.head_dim - dim;
  if (same) return;

  frequencies_.resize(dim / 2);
  for (int pair = 0; pair < pairs(); ++pair) {
    frequencies_[pair] = RopeFrequency(rope, dim, pair);
  }
  in_split_.resize(static_cast<size_t>(kKvSplit) * dim);
  for (int place = 0; place < kKvSplit; ++place) {
    Angles angles;
    AnglesAt(place, angles);
    float* to = &in_split_[place / kKvTile * kKvTile * dim + place % kKvTile];
    for (int pair = 0; pair < pairs(); ++pair, to += 2 * kKvTile) {
      to[0] = angles.cos[pair];
      to[kKvTile] = angles.sin[pair];
    }
  }
}

void RopeTable::AnglesAt(int64_t position, Angles& angles) const {
  for (int pair = 0; pair < pairs(); ++pair) {
    const double angle = static_cast<double>(position) * frequencies_[pair];
    angles.cos[pair] = static_cast<float>(std::cos(angle));
    angles.sin[pair] = static_cast<float>(std::sin(angle));
  }
}

void RopeTable::Rotate(const Angles& angles, float* head) const {
  for (int pair = 0; pair < pairs(); ++pair) {
    const float a = head[FirstOf(pair)];
    const float b = head[SecondOf(pair)];
    head[FirstOf(pair)] = a * angles.cos[pair] - b * angles.sin[pair];
    head[SecondOf(pair)] = b * angles.cos[pair] + a * angles.sin[pair];
  }
}

}  // namespace quire::kernels
