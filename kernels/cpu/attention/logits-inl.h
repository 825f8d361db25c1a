// Turns dot products into scores, by applying the masks and the variants that
// change a logit. A score is a logit divided by ScoreUnit(), so that plain
// attention can use its dot products unscaled.

// Highway includes this once per SIMD target, so the guard toggles.
#if defined(QUIRE_KERNELS_CPU_ATTENTION_LOGITS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef QUIRE_KERNELS_CPU_ATTENTION_LOGITS_INL_H_
#undef QUIRE_KERNELS_CPU_ATTENTION_LOGITS_INL_H_
#else
#define QUIRE_KERNELS_CPU_ATTENTION_LOGITS_INL_H_
#endif

#include <algorithm>
#include <cmath>
#include <limits>

#include "hwy/highway.h"
#include "kernels/cpu/attention/plan.h"
#include "kernels/cpu/exp-inl.h"
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {

// Finite, so that subtracting it from a masked logit gives -inf and not NaN.
inline constexpr float kLowestLogit = std::numeric_limits<float>::lowest();

// Returns the factor that turns a widened element of the cache into its value.
inline float UnitOf(const KvCacheView& cache, float scale) {
  return cache.shape.dtype == DType::kFp8 ? scale * kWidenedFp8Unit : 1;
}

// Turns a query's scaled dot products with the keys from `key` on into logits,
// for any combination of variants. A result of -inf masks a key, in addition to
// those outside `query.visible`. Every branch is constant within a call.
struct GeneralVariant {
  static bool IsNeeded(const AttentionParams& params) {
    return params.soft_cap != 0 || params.alibi_slopes != nullptr ||
           params.sigmoid || params.mask.bits != nullptr;
  }

  static HWY_INLINE Floats Logits(const AttentionParams& params,
                                  const Query& query, int key, Floats x) {
    if (params.soft_cap != 0) {
      const Floats cap = hn::Set(kF32, params.soft_cap);
      x = hn::Mul(cap, Tanh(kF32, hn::Div(x, cap)));
    }
    if (params.alibi_slopes != nullptr) {
      const Floats ahead = hn::Add(
          hn::Iota(kF32, 0), hn::Set(kF32, int64_t{key} - query.position));
      x = hn::MulAdd(hn::Set(kF32, params.alibi_slopes[query.head]), ahead, x);
    }
    if (params.sigmoid) x = hn::Add(x, hn::Set(kF32, params.sigmoid_bias));
    if (params.mask.bits != nullptr) {
      const auto kept =
          hn::TestBit(hn::Set(kU32, MaskBits(params.mask, query, key)),
                      hn::Shl(hn::Set(kU32, 1), hn::Iota(kU32, 0)));
      x = hn::IfThenElse(hn::RebindMask(kF32, kept), x,
                         hn::Set(kF32, -INFINITY));
    }
    return x;
  }

  // Returns the bits of kLanes keys. Reads no byte past the last visible key's.
  static HWY_INLINE uint32_t MaskBits(const AttentionMask& mask,
                                      const Query& query, int key) {
    const uint8_t* bytes = mask.bits + query.token * mask.stride;
    uint32_t bits = 0;
    for (int i = 0; i < kLanes && key + i < query.visible.end; i += 8) {
      bits |= uint32_t{bytes[(key + i) / 8]} << i;
    }
    return bits >> key % 8;
  }
};

inline float DotUnit(const AttentionParams& params) {
  return params.scale * UnitOf(params.cache, params.cache.k_scale);
}

inline float ScoreUnit(const AttentionParams& params) {
  return GeneralVariant::IsNeeded(params) ? 1 : DotUnit(params);
}

// In the functions below, `keys` covers whole tiles and is relative to position
// `origin`, and `scores` is one query's row.

inline void ApplyVariants(const AttentionParams& params, const Query& query,
                          int origin, KeyRange keys,
                          float* HWY_RESTRICT scores) {
  const Floats unit = hn::Set(kF32, DotUnit(params));
  for (int j = keys.begin; j < keys.end; j += kLanes) {
    const Floats x = hn::Mul(hn::Load(kF32, scores + j), unit);
    hn::Store(GeneralVariant::Logits(params, query, origin + j, x), kF32,
              scores + j);
  }
}

HWY_INLINE void MaskInvisible(const Query& query, int origin, KeyRange keys,
                              float* HWY_RESTRICT scores) {
  const int begin = query.visible.begin - origin;
  const int end = query.visible.end - origin;
  const auto first_lanes = [](int count) HWY_ATTR {
    return hn::FirstN(kF32, std::clamp(count, 0, kLanes));
  };
  const Floats hidden = hn::Set(kF32, -INFINITY);
  for (int j = keys.begin; j < std::min(begin, keys.end); j += kLanes) {
    const Floats x = hn::Load(kF32, scores + j);
    hn::Store(hn::IfThenElse(first_lanes(begin - j), hidden, x), kF32,
              scores + j);
  }
  for (int j = keys.end - kLanes; j >= keys.begin && j + kLanes > end;
       j -= kLanes) {
    const Floats x = hn::Load(kF32, scores + j);
    hn::Store(hn::IfThenElse(first_lanes(end - j), x, hidden), kF32,
              scores + j);
  }
}

HWY_INLINE float LargestScore(KeyRange keys, const float* scores) {
  Floats even = hn::Set(kF32, kLowestLogit);
  Floats odd = even;
  int j = keys.begin;
#pragma GCC unroll 2
  for (; j + kLanes < keys.end; j += 2 * kLanes) {
    even = hn::Max(hn::Load(kF32, scores + j), even);
    odd = hn::Max(hn::Load(kF32, scores + j + kLanes), odd);
  }
  if (j < keys.end) even = hn::Max(hn::Load(kF32, scores + j), even);
  return hn::GetLane(hn::MaxOfLanes(kF32, hn::Max(even, odd)));
}

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QUIRE_KERNELS_CPU_ATTENTION_LOGITS_INL_H_
