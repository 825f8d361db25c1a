// The inner loop of every product: a tile of sums held in registers. See
// kernels/cpu/matmul/panel.h for the operands.

// Highway includes this once per SIMD target, so the guard toggles.
#if defined(QUIRE_KERNELS_CPU_MATMUL_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef QUIRE_KERNELS_CPU_MATMUL_DOT_INL_H_
#undef QUIRE_KERNELS_CPU_MATMUL_DOT_INL_H_
#else
#define QUIRE_KERNELS_CPU_MATMUL_DOT_INL_H_
#endif

#include "hwy/highway.h"
#include "kernels/cpu/matmul/panel.h"
#include "kernels/cpu/simd_target.h"
#include "kernels/cpu/vectors-inl.h"

// A tile stays in registers only if the loops over it are fully unrolled.
#define QUIRE_UNROLL _Pragma("GCC unroll 24")

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {

// How many vectors of sums fit in the registers beside their operands.
inline constexpr int kMaxSums =
    HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 24 : 12;

// A "dot" is a micro-kernel that adds the terms of k and k + 1 to a vector of
// sums, in kPasses steps. This one widens the right operand and uses fp32 FMAs.
template <DType kRight>
struct WideningDot {
  using Left = float;
  using Right = Stored<kRight>;
  static constexpr DType kRightType = kRight;
  static constexpr int kPasses = 2;

  static HWY_INLINE void StoreLeft(DType rounding, Floats v, Left* to) {
    hn::StoreU(RoundLanesTo(rounding, v), kF32, to);
  }

  static HWY_INLINE Floats LoadLeft(const Left* pair, int pass) {
    return hn::Set(kF32, pair[pass]);
  }

  static HWY_INLINE Floats LoadRight(const Right* pair, int width, int pass) {
    if constexpr (kRight == DType::kF32) {
      return hn::LoadU(kF32, pair + pass * width);
    } else if constexpr (kRight == DType::kF16) {
      return LoadF16(pair + pass * width);
    } else if constexpr (kRight == DType::kFp8) {
      return LoadFp8(pair + pass * width);
    } else {
      return FromBf16Pairs(
          hn::LoadU(kU32, reinterpret_cast<const uint32_t*>(pair)), pass);
    }
  }

  static HWY_INLINE Floats FromBf16Pairs(Words both, int pass) {
    return hn::BitCast(kF32, pass == 0
                                 ? hn::ShiftLeft<16>(both)
                                 : hn::And(both, hn::Set(kU32, 0xFFFF0000)));
  }

  static HWY_INLINE Floats MulAdd(Floats left, Floats right, Floats sum) {
    return hn::MulAdd(left, right, sum);
  }
};

#if HWY_TARGET == HWY_AVX3
// The AVX-512 bf16 dot product, at twice the rate of FMAs. Highway has no
// target with it, and its intrinsics cannot be inlined into other targets, so
// this uses assembly. WithDot() checks that the processor supports it.
struct Bf16Dot {
  using Left = uint16_t;
  using Right = uint16_t;
  static constexpr DType kRightType = DType::kBf16;
  static constexpr int kPasses = 1;

  static HWY_INLINE void StoreLeft(DType, Floats v, Left* to) {
    __m256i rounded;
    asm("vcvtneps2bf16 %1, %0" : "=v"(rounded) : "v"(v.raw));
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), rounded);
  }

  static HWY_INLINE Floats LoadLeft(const Left* pair, int) {
    float both = 0;
    __builtin_memcpy(&both, pair, sizeof(both));
    return hn::Set(kF32, both);
  }

  static HWY_INLINE Floats LoadRight(const Right* pair, int, int) {
    return hn::LoadU(kF32, reinterpret_cast<const float*>(pair));
  }

  static HWY_INLINE Floats FromBf16Pairs(Words both, int) {
    return hn::BitCast(kF32, both);
  }

  static HWY_INLINE Floats MulAdd(Floats left, Floats right, Floats sum) {
    auto raw = sum.raw;
    asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(left.raw), "v"(right.raw));
    return Floats{raw};
  }
};
#endif

// Calls `function` with the fastest dot for left operands rounded to `left`.
template <typename Function>
HWY_INLINE void WithDot([[maybe_unused]] SimdTarget target,
                        [[maybe_unused]] DType left, DType right,
                        const Function& function) {
  if (right == DType::kF32) return function(WideningDot<DType::kF32>());
  if (right == DType::kF16) return function(WideningDot<DType::kF16>());
#if HWY_TARGET == HWY_AVX3
  if (HasBf16Dot(target) && left == DType::kBf16) return function(Bf16Dot());
#endif
  function(WideningDot<DType::kBf16>());
}

// Calls `function` with `count`, from 1 to kMax, as a compile-time constant.
template <int kMax, typename Function>
HWY_INLINE void WithCount(int count, const Function& function) {
  if constexpr (kMax > 1) {
    if (count < kMax) return WithCount<kMax - 1>(count, function);
  }
  function(std::integral_constant<int, kMax>());
}

// A register tile of kRows x kVectors accumulators, which start at zero.
template <class Dot, int kRows, int kVectors>
class SumTile {
 public:
  HWY_INLINE SumTile() {
    QUIRE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      QUIRE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums_[r][v] = hn::Zero(kF32);
      }
    }
  }

  // Adds the terms of k and k + 1. `left` points at k in the first row, and
  // `right[v] + offset` at k in a panel of `width` columns.
  HWY_INLINE void AddPair(const typename Dot::Left* left, int left_stride,
                          const typename Dot::Right* const* right,
                          int64_t offset, int width) {
    QUIRE_UNROLL
    for (int pass = 0; pass < Dot::kPasses; ++pass) {
      Floats columns[kVectors];
      QUIRE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        columns[v] = LoadColumn(right, v, offset, width, pass);
      }
      AddPass(left, left_stride, columns, pass);
    }
  }

  // As above, for a right operand of bf16 pairs that is already in registers.
  HWY_INLINE void AddPair(const typename Dot::Left* left, int left_stride,
                          const Words (&right)[kVectors]) {
    QUIRE_UNROLL
    for (int pass = 0; pass < Dot::kPasses; ++pass) {
      Floats columns[kVectors];
      QUIRE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        columns[v] = Dot::FromBf16Pairs(right[v], pass);
      }
      AddPass(left, left_stride, columns, pass);
    }
  }

  HWY_INLINE void Store(float* to, int64_t stride) const {
    QUIRE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      QUIRE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        hn::StoreU(sums_[r][v], kF32, to + r * stride + v * kLanes);
      }
    }
  }

 private:
  HWY_INLINE void AddPass(const typename Dot::Left* left, int left_stride,
                          const Floats (&columns)[kVectors], int pass) {
    QUIRE_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats row = Dot::LoadLeft(left + r * left_stride, pass);
      QUIRE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        sums_[r][v] = Dot::MulAdd(row, columns[v], sums_[r][v]);
      }
    }
  }

  static HWY_INLINE Floats LoadColumn(const typename Dot::Right* const* right,
                                      int v, int64_t offset, int width,
                                      int pass) {
#if HWY_TARGET == HWY_AVX2
    // Only attention uses FP8, and there vectors 2i and 2i + 1 are adjacent in
    // memory. Loading them as halves lets the compiler share their widening.
    if constexpr (Dot::kRightType == DType::kFp8) {
      return LoadFp8Half(right[v & ~1] + offset + pass * width, v & 1);
    }
#endif
    return Dot::LoadRight(right[v] + offset, width, pass);
  }

  Floats sums_[kRows][kVectors];
};

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QUIRE_KERNELS_CPU_MATMUL_DOT_INL_H_
