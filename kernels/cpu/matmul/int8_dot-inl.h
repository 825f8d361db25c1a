// Int8 micro-kernels ("dots"). Each adds a quad, four products of codes, into
// every 32-bit lane, exactly. A dot has these members:
//   Codes        one group of one row of activations
//   Arrange()    prepares a Codes whose `bytes` have been filled
//   LoadLeft()   broadcasts the quad at k of a Codes
//   LoadRight()  loads a vector of quads of weights
//   MulAdd()     adds their products to a vector of sums
//   kTileRows    how many rows of two accumulators fit in the registers

// Highway includes this once per SIMD target, so the guard toggles.
#if defined(QUIRE_KERNELS_CPU_MATMUL_INT8_DOT_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef QUIRE_KERNELS_CPU_MATMUL_INT8_DOT_INL_H_
#undef QUIRE_KERNELS_CPU_MATMUL_INT8_DOT_INL_H_
#else
#define QUIRE_KERNELS_CPU_MATMUL_INT8_DOT_INL_H_
#endif

#include <cstring>

#include "hwy/highway.h"
#include "kernels/cpu/matmul/int8_quantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {

HWY_INLINE Int32s BroadcastWord(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return hn::Set(kInt32, word);
}

// The operands of dots that use 8-bit codes directly.
struct ByteOperands {
  struct Codes {
    int8_t bytes[int8::kGroup];
  };

  static HWY_INLINE void Arrange(Codes& /*codes*/) {}

  static HWY_INLINE Int32s LoadLeft(const Codes& codes, int k) {
    return BroadcastWord(codes.bytes + k);
  }

  static HWY_INLINE Int32s LoadRight(const uint8_t* quads) {
    return hn::Load(kInt32, reinterpret_cast<const int32_t*>(quads));
  }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3

// Uses inline assembly, to avoid compiling two more Highway targets.
struct VnniDot : ByteOperands {
  static constexpr int kTileRows = HWY_TARGET == HWY_AVX3 ? 8 : 6;

  static HWY_INLINE Int32s MulAdd(Int32s left, Int32s right, Int32s sum) {
    auto raw = sum.raw;
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(raw) : "v"(right.raw), "v"(left.raw));
#else
    asm("%{vex%} vpdpbusd %2, %1, %0"
        : "+x"(raw)
        : "x"(right.raw), "x"(left.raw));
#endif
    return Int32s{raw};
  }
};

// Without VNNI, codes are widened to 16 bits. vpmaddubsw takes bytes, but would
// saturate unless activations gave up nearly one bit of precision.
struct PlainDot {
  static constexpr int kTileRows = HWY_TARGET == HWY_AVX3 ? 8 : 4;

  // After Arrange(), `bytes` holds the codes of odd k, also as 16-bit values.
  struct Codes {
    int16_t even[int8::kGroup / 2];
    int8_t bytes[int8::kGroup];
  };

  struct Halves {
    Int32s even;
    Int32s odd;
  };

  static HWY_INLINE void Arrange(Codes& codes) {
    const hn::ScalableTag<int16_t> d;
    const hn::ScalableTag<int8_t> d8;
    for (int k = 0; k < int8::kGroup; k += kLanes * int8::kQuad) {
      const auto pairs = hn::BitCast(d, hn::LoadU(d8, codes.bytes + k));
      hn::StoreU(hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs)), d,
                 codes.even + k / 2);
      hn::StoreU(hn::BitCast(d8, hn::ShiftRight<8>(pairs)), d8,
                 codes.bytes + k);
    }
  }

  static HWY_INLINE Halves LoadLeft(const Codes& codes, int k) {
    return {BroadcastWord(reinterpret_cast<const char*>(codes.even) + k),
            BroadcastWord(codes.bytes + k)};
  }

  static HWY_INLINE Halves LoadRight(const uint8_t* quads) {
    const hn::ScalableTag<uint16_t> d;
    const auto pairs = hn::Load(d, reinterpret_cast<const uint16_t*>(quads));
    return {hn::BitCast(kInt32, hn::And(pairs, hn::Set(d, 0xFF))),
            hn::BitCast(kInt32, hn::ShiftRight<8>(pairs))};
  }

  static HWY_INLINE Int32s MulAdd(Halves left, Halves right, Int32s sum) {
    return AddPairs(left.odd, right.odd, AddPairs(left.even, right.even, sum));
  }

 private:
  // One asm statement, or the compiler would hoist the products and spill them.
  static HWY_INLINE Int32s AddPairs(Int32s left, Int32s right, Int32s sum) {
    auto raw = sum.raw;
    decltype(raw) products;
    asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
        : "+v"(raw), "=&v"(products)
        : "v"(left.raw), "v"(right.raw));
    return Int32s{raw};
  }
};

#else

struct PlainDot : ByteOperands {
  static constexpr int kTileRows = 2;

  static HWY_INLINE Int32s MulAdd(Int32s left, Int32s right, Int32s sum) {
    const Int32s byte = hn::Set(kInt32, 0xFF);
    const Int32s sign = hn::Set(kInt32, 0x80);
#pragma GCC unroll 4
    for (int i = 0; i < int8::kQuad; ++i) {
      const Int32s code = hn::Sub(hn::Xor(hn::And(left, byte), sign), sign);
      sum = hn::Add(sum, hn::Mul(code, hn::And(right, byte)));
      left = hn::ShiftRight<8>(left);
      right = hn::ShiftRight<8>(right);
    }
    return sum;
  }
};

using VnniDot = PlainDot;

#endif

// a * b + c with one rounding, which Highway's emulation does not promise.
HWY_INLINE Floats FusedMulAdd(Floats a, Floats b, Floats c) {
#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128
  float lanes[3][kLanes];
  hn::StoreU(a, kF32, lanes[0]);
  hn::StoreU(b, kF32, lanes[1]);
  hn::StoreU(c, kF32, lanes[2]);
  for (int i = 0; i < kLanes; ++i) {
    lanes[2][i] = __builtin_fmaf(lanes[0][i], lanes[1][i], lanes[2][i]);
  }
  return hn::LoadU(kF32, lanes[2]);
#else
  return hn::MulAdd(a, b, c);
#endif
}

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QUIRE_KERNELS_CPU_MATMUL_INT8_DOT_INL_H_
