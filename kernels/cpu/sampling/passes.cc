#include "kernels/cpu/sampling/passes.h"

#include <algorithm>
#include <array>
#include <limits>

#include "kernels/sample_rules.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sampling/passes.cc"
#include "hwy/foreach_target.h"  // Must come before highway.h.
#include "hwy/highway.h"
#include "kernels/cpu/exp-inl.h"
#include "kernels/cpu/simd_dispatch.h"

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

// Loads the vector at `first`, with `padding` in the lanes past the end.
HWY_INLINE Vector LoadPadded(std::span<const float> values, size_t first,
                             float padding) {
  const Floats d;
  if (HWY_LIKELY(first + hn::Lanes(d) <= values.size())) {
    return hn::LoadU(d, values.data() + first);
  }
  float tail[hn::MaxLanes(Floats())];
  hn::StoreU(hn::Set(d, padding), d, tail);
  std::copy_n(values.data() + first, values.size() - first, tail);
  return hn::LoadU(d, tail);
}

// A maximum is of `filter(x, i)`, where x is the vector of logits at i.
template <typename Filter>
HWY_INLINE bool FilteredBlockMaxima(std::span<const float> logits,
                                    float* maxima, const Filter& filter) {
  const Floats d;
  const Vector infinity = hn::Set(d, std::numeric_limits<float>::infinity());
  auto usable = hn::FirstN(d, hn::Lanes(d));
  for (size_t first = 0; first < logits.size(); first += kLogitBlock) {
    const size_t end = std::min(first + kLogitBlock, logits.size());
    Vector highest = hn::Set(d, kImpossible);
    for (size_t i = first; i < end; i += hn::Lanes(d)) {
      const Vector x = LoadPadded(logits, i, kImpossible);
      highest = hn::Max(highest, filter(x, i));
      usable = hn::And(usable, hn::Lt(x, infinity));
    }
    *maxima++ = hn::GetLane(hn::MaxOfLanes(d, highest));
  }
  return hn::AllTrue(d, usable);
}

struct KeepAll {
  HWY_INLINE Vector operator()(Vector x, size_t /*first*/) const { return x; }
};

// Masks a vector of logits, and writes it back.
struct ApplyMask {
  static_assert(hn::MaxLanes(Floats()) <= kMaskWordBits);
  static constexpr auto kLaneBits = [] {
    std::array<uint32_t, kMaskWordBits> bits = {};
    for (int lane = 0; lane < kMaskWordBits; ++lane) bits[lane] = MaskBit(lane);
    return bits;
  }();

  HWY_INLINE Vector operator()(Vector x, size_t first) const {
    const Floats d;
    const hn::RebindToUnsigned<Floats> words;
    const auto allowed =
        hn::TestBit(hn::Set(words, mask[first / kMaskWordBits]),
                    hn::LoadU(words, &kLaneBits[first % kMaskWordBits]));
    x = hn::IfThenElse(hn::RebindMask(d, allowed), x, hn::Set(d, kImpossible));
    if (HWY_LIKELY(first + hn::Lanes(d) <= logits.size())) {
      hn::StoreU(x, d, &logits[first]);
    } else {
      float tail[hn::MaxLanes(Floats())];
      hn::StoreU(x, d, tail);
      std::copy_n(tail, logits.size() - first, &logits[first]);
    }
    return x;
  }

  std::span<float> logits;
  const uint32_t* mask;
};

bool BlockMaxima(std::span<const float> logits, float* maxima) {
  return FilteredBlockMaxima(logits, maxima, KeepAll());
}

bool MaskedBlockMaxima(std::span<float> logits, const uint32_t* mask,
                       float* maxima) {
  return FilteredBlockMaxima(logits, maxima, ApplyMask{logits, mask});
}

double Weight(std::span<const float> logits, WeightCurve curve, float floor) {
  const Floats d;
  const Vector highest = hn::Set(d, curve.highest);
  const Vector scale = hn::Set(d, curve.scale);
  const Vector floors = hn::Set(d, floor);
  double total = 0;
  for (size_t first = 0; first < logits.size(); first += kLogitBlock) {
    const size_t end = std::min(first + kLogitBlock, logits.size());
    Vector sum = hn::Zero(d);
    for (size_t i = first; i < end; i += hn::Lanes(d)) {
      const Vector x = LoadPadded(logits, i, kImpossible);
      const Vector weight =
          ExpNonPositive(d, hn::Mul(hn::Sub(x, highest), scale));
      sum = hn::Add(sum, hn::IfThenElseZero(hn::Ge(x, floors), weight));
    }
    total += hn::GetLane(hn::SumOfLanes(d, sum));
  }
  return total;
}

#if HWY_TARGET == HWY_AVX2
// For each mask of eight lanes, the lanes that it picks.
constexpr auto kPickedLanes = [] {
  std::array<std::array<uint8_t, 8>, 256> table = {};
  for (int mask = 0; mask < 256; ++mask) {
    int count = 0;
    for (int lane = 0; lane < 8; ++lane) {
      if ((mask >> lane & 1) != 0) table[mask][count++] = lane;
    }
  }
  return table;
}();

// Replaces Highway 1.0's Compress, whose table GCC rebuilds on every call.
HWY_INLINE Vector MoveToFront(Vector x, hn::Mask<Floats> keep) {
  const Floats d;
  const hn::RebindToSigned<Floats> lanes;
  uint8_t mask[8];
  hn::StoreMaskBits(d, keep, mask);
  const auto picked =
      hn::LoadU(hn::Rebind<uint8_t, Floats>(), kPickedLanes[mask[0]].data());
  return hn::TableLookupLanes(
      x, hn::IndicesFromVec(d, hn::PromoteTo(lanes, picked)));
}
#else
HWY_INLINE Vector MoveToFront(Vector x, hn::Mask<Floats> keep) {
  return hn::Compress(x, keep);
}
#endif

enum class Side { kAbove, kAtLeast, kBelow };

template <Side kSide>
int Keep(std::span<const float> values, float bound, float* out) {
  const Floats d;
  const Vector bounds = hn::Set(d, bound);
  size_t count = 0;
  for (size_t i = 0; i < values.size(); i += hn::Lanes(d)) {
    // Padding with NaN makes every comparison false.
    const Vector x =
        LoadPadded(values, i, std::numeric_limits<float>::quiet_NaN());
    const auto keep = kSide == Side::kAbove     ? hn::Gt(x, bounds)
                      : kSide == Side::kAtLeast ? hn::Ge(x, bounds)
                                                : hn::Lt(x, bounds);
    // CompressStore is microcoded, and far slower, on some processors.
    hn::StoreU(MoveToFront(x, keep), d, out + count);
    count += hn::CountTrue(d, keep);
  }
  return static_cast<int>(count);
}

}  // namespace

SamplerPasses MakeSamplerPasses() {
  return {.block_maxima = BlockMaxima,
          .masked_block_maxima = MaskedBlockMaxima,
          .weight = Weight,
          .keep_above = Keep<Side::kAbove>,
          .keep_at_least = Keep<Side::kAtLeast>,
          .keep_below = Keep<Side::kBelow>};
}

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quire::kernels {

SamplerPasses SamplerPasses::For(SimdTarget target) {
  return QUIRE_SIMD_FUNCTION(target, MakeSamplerPasses)();
}

}  // namespace quire::kernels
#endif
