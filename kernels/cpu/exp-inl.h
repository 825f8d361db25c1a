// Highway includes this once per SIMD target, so the guard toggles.
#if defined(QUIRE_KERNELS_CPU_EXP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef QUIRE_KERNELS_CPU_EXP_INL_H_
#undef QUIRE_KERNELS_CPU_EXP_INL_H_
#else
#define QUIRE_KERNELS_CPU_EXP_INL_H_
#endif

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// exp(x) for x <= 0, to about 2e-7. It is exactly 1 at 0, exactly 0 where the
// result would be near subnormal (and at -inf), and NaN at NaN. Softmax needs
// no more, and this costs half of Highway's general Exp.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V ExpNonPositive(D d, V x) {
  // Adding this leaves round(x / ln 2) + 127 in the low bits of the mantissa.
  const V shifter = hn::Set(d, 0x1.8p23F + 127);
  const V shifted = hn::MulAdd(x, hn::Set(d, 1.44269504F), shifter);
  const V exponent = hn::Sub(shifted, shifter);
  // ln 2 in two parts, the first with few bits, keeps the remainder exact.
  V r = hn::NegMulAdd(exponent, hn::Set(d, 0.693359375F), x);
  r = hn::NegMulAdd(exponent, hn::Set(d, -2.12194440e-4F), r);

  V series = hn::MulAdd(hn::Set(d, 1.0F / 720), r, hn::Set(d, 1.0F / 120));
  series = hn::MulAdd(series, r, hn::Set(d, 1.0F / 24));
  series = hn::MulAdd(series, r, hn::Set(d, 1.0F / 6));
  series = hn::MulAdd(series, r, hn::Set(d, 0.5F));
  series = hn::MulAdd(series, r, hn::Set(d, 1.0F));
  series = hn::MulAdd(series, r, hn::Set(d, 1.0F));

  const hn::RebindToUnsigned<D> du;
  const V power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(du, shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, hn::Set(d, -80.0F)),
                            hn::Mul(series, power));
}

// Replaces each x <= 0 by 2^x, to about 2e-7. It is exactly 1 at 0, exactly 0
// below -126.5 (and at -inf), and NaN at NaN. Several vectors are interleaved
// to hide the latency of each one's chain of dependent instructions.
template <class D, class V, int kCount>
HWY_INLINE void Exp2NonPositive(D d, V (&x)[kCount]) {
  // Adding this leaves round(x) + 127 in the low bits of the mantissa.
  const V shifter = hn::Set(d, 0x1.8p23F + 127);
  const V lowest = hn::Set(d, -127.0F);
  const hn::RebindToUnsigned<D> du;
  V power[kCount];
  V series[kCount];
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    x[i] = hn::Max(lowest, x[i]);  // x86 returns a NaN second operand.
#else
    x[i] = hn::IfThenElse(hn::Lt(x[i], lowest), lowest, x[i]);
#endif
    const V shifted = hn::Add(x[i], shifter);
    x[i] = hn::Sub(x[i], hn::Sub(shifted, shifter));
    power[i] = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(du, shifted)));
    series[i] = hn::Set(d, 0.00132647424F);
  }
  // A minimax polynomial for the relative error on [-0.5, 0.5].
  constexpr float kTerms[] = {0.00967151765F, 0.0555073358F, 0.240222424F,
                              0.693147004F, 1};
#pragma GCC unroll 5
  for (const float term : kTerms) {
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      series[i] = hn::MulAdd(series[i], x[i], hn::Set(d, term));
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < kCount; ++i) x[i] = hn::Mul(series[i], power[i]);
}

// Returns exactly 0 at -inf.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V Sigmoid(D d, V x) {
  const V one = hn::Set(d, 1.0F);
  const V decay = ExpNonPositive(d, hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), decay, one),
                 hn::Add(one, decay));
}

// (1 + erf(x / sqrt(2))) / 2. The tail beyond |x| is exp(-x^2 / 2) times a
// smooth function of t = 1 / (1 + |x| / 4), so small results keep their digits.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V NormalCdf(D d, V x) {
  const V one = hn::Set(d, 1.0F);
  const V t = hn::Div(one, hn::MulAdd(hn::Abs(x), hn::Set(d, 0.25F), one));
  // A least-squares fit for |x| up to 13, with a relative error below 3e-7.
  constexpr float kTerms[] = {0.0273463149F, -0.160762399F, 0.312725812F,
                              -0.225033164F, 0.215286821F,  0.0270371977F,
                              0.10529609F,   0.0982920602F, 0.099811241F};
  V series = hn::Zero(d);
  for (const float term : kTerms) {
    series = hn::Mul(hn::Add(series, hn::Set(d, term)), t);
  }
  const V tail = hn::Mul(
      series, ExpNonPositive(d, hn::Mul(hn::Mul(x, x), hn::Set(d, -0.5F))));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(one, tail));
}

template <class D, class V = hn::Vec<D>>
HWY_INLINE V Tanh(D d, V x) {
  const V one = hn::Set(d, 1.0F);
  const V decay = ExpNonPositive(d, hn::Mul(hn::Abs(x), hn::Set(d, -2.0F)));
  const V far =
      hn::CopySignToAbs(hn::Div(hn::Sub(one, decay), hn::Add(one, decay)), x);
  // Near zero, 1 - decay loses its precision, so a Taylor series is used.
  const V square = hn::Mul(x, x);
  V series =
      hn::MulAdd(hn::Set(d, 62.0F / 2835), square, hn::Set(d, -17.0F / 315));
  series = hn::MulAdd(series, square, hn::Set(d, 2.0F / 15));
  series = hn::MulAdd(series, square, hn::Set(d, -1.0F / 3));
  const V near = hn::MulAdd(hn::Mul(series, square), x, x);
  return hn::IfThenElse(hn::Lt(square, hn::Set(d, 0.1F)), near, far);
}

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QUIRE_KERNELS_CPU_EXP_INL_H_
