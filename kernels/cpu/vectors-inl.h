// Vectors of f32: partial loads and stores, and conversions.

// Highway includes this once per SIMD target, so the guard toggles.
#if defined(QUIRE_KERNELS_CPU_VECTORS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef QUIRE_KERNELS_CPU_VECTORS_INL_H_
#undef QUIRE_KERNELS_CPU_VECTORS_INL_H_
#else
#define QUIRE_KERNELS_CPU_VECTORS_INL_H_
#endif

#include <algorithm>

#include "hwy/highway.h"
#include "kernels/cpu/matmul/panel.h"

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<uint32_t> kU32;
inline constexpr int kLanes = HWY_LANES(float);
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Words = hn::Vec<hn::ScalableTag<uint32_t>>;
using HalfTag = hn::Rebind<hwy::float16_t, hn::ScalableTag<float>>;

// Loads at most `count` elements, which may be none. Other lanes are zero.
HWY_INLINE Floats LoadUpTo(const float* from, int count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::LoadU(kF32, from);
  float lanes[kLanes] = {};
  std::copy_n(from, std::max(count, 0), lanes);
  return hn::LoadU(kF32, lanes);
}

HWY_INLINE void StoreUpTo(Floats v, float* to, int count) {
  if (HWY_LIKELY(count >= kLanes)) return hn::StoreU(v, kF32, to);
  float lanes[kLanes];
  hn::StoreU(v, kF32, lanes);
  std::copy_n(lanes, count, to);
}

HWY_INLINE float SumLanes(Floats v) {
  return hn::GetLane(hn::SumOfLanes(kF32, v));
}

HWY_INLINE Floats RoundToBf16(Floats v) {
  const auto bits = hn::BitCast(kU32, v);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kU32, 1));
  const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(kU32, 0x7FFF)));
  // Rounding a NaN's bits could turn it into another value.
  const auto kept = hn::BitCast(
      kU32, hn::IfThenElse(hn::Eq(v, v), hn::BitCast(kF32, rounded), v));
  return hn::BitCast(kF32, hn::And(kept, hn::Set(kU32, 0xFFFF0000)));
}

HWY_INLINE Floats LoadF16(const uint16_t* from) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  // Highway's emulation neither keeps infinities nor rounds to nearest.
  float lanes[kLanes];
  std::transform(from, from + kLanes, lanes, F16ToFloat);
  return hn::LoadU(kF32, lanes);
#else
  const auto* halves = reinterpret_cast<const hwy::float16_t*>(from);
  return hn::PromoteTo(kF32, hn::LoadU(HalfTag(), halves));
#endif
}

// Loads FP8 and shifts its bits into f16, whose conversion handles subnormals
// at full speed. The result is value / kWidenedFp8Unit, and NaN reads as 480.
template <class D16>
HWY_INLINE auto LoadFp8AsF16(D16 /*tag*/, const uint8_t* from) {
  const hn::Rebind<int8_t, D16> d8;
  const hn::Rebind<int16_t, D16> d16;
  const auto extended =
      hn::PromoteTo(d16, hn::LoadU(d8, reinterpret_cast<const int8_t*>(from)));
  return hn::And(hn::ShiftLeft<7>(extended), hn::Set(d16, ~0x4000));
}

HWY_INLINE Floats LoadFp8(const uint8_t* from) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  uint16_t halves[kLanes];
  std::transform(from, from + kLanes, halves, [](uint8_t bits) {
    return (bits & 0x80) << 8 | (bits & 0x7F) << 7;
  });
  return LoadF16(halves);
#else
  return hn::PromoteTo(kF32,
                       hn::BitCast(HalfTag(), LoadFp8AsF16(HalfTag(), from)));
#endif
}

#if HWY_TARGET == HWY_AVX2
// Loads the first or second half of two vectors of FP8, as LoadFp8() would.
HWY_INLINE Floats LoadFp8Half(const uint8_t* from, int half) {
  const auto both = LoadFp8AsF16(hn::ScalableTag<int16_t>(), from);
  const hn::Rebind<int16_t, HalfTag> d16;
  return hn::PromoteTo(
      kF32, hn::BitCast(HalfTag(), half == 0 ? hn::LowerHalf(d16, both)
                                             : hn::UpperHalf(d16, both)));
}
#endif

// Returns FloatToFp8() of each lane, in the lane's low byte.
HWY_INLINE auto Fp8Bits(Floats v) {
  const Floats magnitude = hn::Min(hn::Abs(v), hn::Set(kF32, kMaxFp8));
  // Adding a power of two whose ulp equals FP8's spacing at this magnitude
  // rounds the value, and leaves its number of spacings in the low bits.
  const auto smallest = hn::Set(kU32, (127 - 6) << 23);
  const auto binade =
      hn::Max(hn::And(hn::BitCast(kU32, magnitude), hn::Set(kU32, 0x7F800000)),
              smallest);
  const auto shifter = hn::Add(binade, hn::Set(kU32, 20 << 23));
  const auto steps =
      hn::Sub(hn::BitCast(kU32, hn::Add(magnitude, hn::BitCast(kF32, shifter))),
              shifter);
  const auto rounded =
      hn::Add(hn::ShiftRight<20>(hn::Sub(binade, smallest)), steps);
  const auto sign =
      hn::And(hn::ShiftRight<24>(hn::BitCast(kU32, v)), hn::Set(kU32, 0x80));
  return hn::Or(sign, hn::IfThenElse(hn::RebindMask(kU32, hn::Eq(v, v)),
                                     rounded, hn::Set(kU32, 0x7F)));
}

// Rounds `v` to kDType and stores kLanes elements.
template <DType kDType>
HWY_INLINE void StoreAs(Floats v, Stored<kDType>* to) {
  if constexpr (kDType == DType::kF32) {
    hn::StoreU(v, kF32, to);
  } else if constexpr (kDType == DType::kFp8) {
    const hn::Rebind<uint8_t, hn::ScalableTag<float>> d8;
    hn::StoreU(hn::TruncateTo(d8, Fp8Bits(v)), d8, to);
  } else if constexpr (kDType == DType::kBf16) {
    const hn::Rebind<uint16_t, hn::ScalableTag<float>> d16;
    const auto high = hn::ShiftRight<16>(hn::BitCast(kU32, RoundToBf16(v)));
    hn::StoreU(hn::TruncateTo(d16, high), d16, to);
  } else {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
    float lanes[kLanes];
    hn::StoreU(v, kF32, lanes);
    std::transform(lanes, lanes + kLanes, to, FloatToF16);
#else
    hn::StoreU(hn::DemoteTo(HalfTag(), v), HalfTag(),
               reinterpret_cast<hwy::float16_t*>(to));
#endif
  }
}

HWY_INLINE Floats RoundLanesTo(DType dtype, Floats v) {
  if (dtype == DType::kF32) return v;
  if (dtype == DType::kBf16) return RoundToBf16(v);
  uint16_t halves[kLanes];
  StoreAs<DType::kF16>(v, halves);
  return LoadF16(halves);
}

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QUIRE_KERNELS_CPU_VECTORS_INL_H_
