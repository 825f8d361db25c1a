// The hooks of the attention kernel. Each Variant type compiles the kernel
// again for every head size, so there are only three: two specialised for the
// common cases, and one that tests for every other feature at run time. Those
// tests are uniform across threads, and are made once per tile.
//
// Windows, sinks, scales and the lse need no hook: every kernel has them.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_VARIANTS_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_VARIANTS_CUH_

#include <cmath>

#include "kernels/cuda/attention/work.h"
#include "kernels/cuda/device.cuh"

namespace quire::kernels::cuda {

// Tells a hook which logit it is given. For a tile's padding, `token` and `key`
// are clamped to the last real ones, so they can safely index an operand.
struct LogitPlace {
  int token;  // A row of q.
  int head;
  int key;
  int distance;  // The query's position minus the key's.
};

// Softmax attention over a cache of 16-bit numbers.
struct PlainVariant {
  // See Tiling.
  static constexpr bool kFewRows = false;
  static constexpr bool kOnlyFp8 = false;

  static constexpr bool LoadsFp8(const AttentionParams&) { return false; }
  static constexpr bool Rotates(const AttentionParams&) { return false; }
  static constexpr bool IsSigmoid(const AttentionParams&) { return false; }

  // `change(f)` replaces each of a tile's dot products, which are not yet
  // scaled, by `f(place, dot)`. -inf masks a key.
  template <typename Change>
  static __device__ void ChangeLogits(const AttentionArguments&, Change) {}
};

struct Fp8Variant : PlainVariant {
  static constexpr bool kFewRows = true;
  static constexpr bool kOnlyFp8 = true;

  static constexpr bool LoadsFp8(const AttentionParams&) { return true; }
};

struct GeneralVariant {
  static constexpr bool kFewRows = true;
  static constexpr bool kOnlyFp8 = false;

  // Returns whether a call needs a feature that the other variants lack.
  static constexpr bool IsNeeded(const AttentionParams& params) {
    return params.soft_cap != 0 || params.alibi_slopes != nullptr ||
           params.mask.bits != nullptr || Rotates(params) || IsSigmoid(params);
  }

  static constexpr bool LoadsFp8(const AttentionParams& params) {
    return params.cache.shape.dtype == DType::kFp8;
  }
  static constexpr bool Rotates(const AttentionParams& params) {
    return params.rope.enabled();
  }
  static constexpr bool IsSigmoid(const AttentionParams& params) {
    return params.sigmoid;
  }

  template <typename Change>
  static __device__ void ChangeLogits(const AttentionArguments& arguments,
                                      Change change) {
    const AttentionParams& params = arguments.params;
    if (params.soft_cap != 0) {
      const float inverse = Reciprocal(arguments.dot_cap);
      change([&](const LogitPlace&, float dot) {
        return arguments.dot_cap * Tanh(dot * inverse);
      });
    }
    if (params.alibi_slopes != nullptr) {
      change([&](const LogitPlace& place, float dot) {
        const float slope =
            params.alibi_slopes[place.head] * arguments.inverse_scale;
        return fmaf(-slope, place.distance, dot);
      });
    }
    if (params.mask.bits != nullptr) {
      change([&](const LogitPlace& place, float dot) {
        __builtin_assume(place.key >= 0);
        return params.mask.Keeps(place.token, place.key) ? dot : -INFINITY;
      });
    }
  }
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_VARIANTS_CUH_
