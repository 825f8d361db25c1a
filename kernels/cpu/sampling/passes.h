// The SIMD passes over logits from which the sampler is built.

#ifndef QUIRE_KERNELS_CPU_SAMPLING_PASSES_H_
#define QUIRE_KERNELS_CPU_SAMPLING_PASSES_H_

#include <cstdint>
#include <span>

#include "kernels/cpu/simd_target.h"

namespace quire::kernels {

// A row is split into blocks of this many logits. A block's maximum often
// shows that a pass can skip it, and its sum is short enough for fp32.
inline constexpr int kLogitBlock = 256;

// A logit's weight is exp((logit - highest) * scale).
struct WeightCurve {
  float highest = 0;
  float scale = 1;  // Positive and finite.
};

struct SamplerPasses {
  // Copies the values that pass a comparison with `bound` to `out`, in order,
  // and returns their count. `out` may be the input, and needs one spare block.
  using Filter = int(std::span<const float> values, float bound, float* out);

  static SamplerPasses For(SimdTarget target);

  // Writes each block's maximum. Returns false if there is a NaN or +inf.
  bool (*block_maxima)(std::span<const float> logits, float* maxima);
  // The same, but also makes -inf of the logits that `mask` does not allow. The
  // maxima are of those that are left.
  bool (*masked_block_maxima)(std::span<float> logits, const uint32_t* mask,
                              float* maxima);
  // Returns the total weight of the logits >= `floor`, which must be finite.
  double (*weight)(std::span<const float> logits, WeightCurve curve,
                   float floor);
  Filter* keep_above;
  Filter* keep_at_least;
  Filter* keep_below;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_SAMPLING_PASSES_H_
