// Quantises a group of floats, as int8_layout.h describes. Every target does
// the same operations on each element, and so gives the same bits.

// Highway includes this once per SIMD target, so the guard toggles.
#if defined(QUIRE_KERNELS_CPU_MATMUL_INT8_QUANTIZE_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef QUIRE_KERNELS_CPU_MATMUL_INT8_QUANTIZE_INL_H_
#undef QUIRE_KERNELS_CPU_MATMUL_INT8_QUANTIZE_INL_H_
#else
#define QUIRE_KERNELS_CPU_MATMUL_INT8_QUANTIZE_INL_H_
#endif

#include <array>
#include <bit>
#include <limits>

#include "hwy/highway.h"
#include "kernels/cpu/matmul/int8_layout.h"
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<int32_t> kInt32;
using Int32s = hn::Vec<hn::ScalableTag<int32_t>>;

inline constexpr auto kBlockSigns = [] {
  std::array<float, int8::kBlock> signs{};
  for (int i = 0; i < int8::kBlock; ++i) signs[i] = int8::BlockSign(i);
  return signs;
}();

// One block, in registers.
class Int8Block {
 public:
  template <typename Load>
  HWY_INLINE explicit Int8Block(Load load) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) vectors_[v] = load(v * kLanes);
  }

  HWY_INLINE void FlipSigns() {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      vectors_[v] =
          hn::Mul(vectors_[v], hn::LoadU(kF32, &kBlockSigns[v * kLanes]));
    }
  }

  // The Walsh-Hadamard transform. Doing it twice multiplies by kBlock.
  HWY_INLINE void Transform() {
#pragma GCC unroll 4
    for (int distance = 1; distance < kLanes; distance *= 2) {
      const auto second =
          hn::TestBit(hn::Iota(kInt32, 0), hn::Set(kInt32, distance));
      const Floats sign = hn::IfThenElse(hn::RebindMask(kF32, second),
                                         hn::Set(kF32, -1), hn::Set(kF32, 1));
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        vectors_[v] = hn::MulAdd(vectors_[v], sign, Partners(v, distance));
      }
    }
#pragma GCC unroll 3
    for (int distance = 1; distance < kVectors; distance *= 2) {
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) {
        if ((v & distance) != 0) continue;
        const Floats first = vectors_[v];
        const Floats second = vectors_[v + distance];
        vectors_[v] = hn::Add(first, second);
        vectors_[v + distance] = hn::Sub(first, second);
      }
    }
  }

  HWY_INLINE void Store(float* to) const {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      hn::StoreU(vectors_[v], kF32, to + v * kLanes);
    }
  }

  // Returns each lane's largest magnitude as bits, in which NaN ranks highest.
  HWY_INLINE Int32s Largest(Int32s so_far) const {
#pragma GCC unroll 8
    for (const Floats& v : vectors_) {
      so_far = hn::Max(so_far, hn::BitCast(kInt32, hn::Abs(v)));
    }
    return so_far;
  }

 private:
  static constexpr int kVectors = int8::kBlock / kLanes;

  // Returns vector `v` with each lane i replaced by lane i ^ distance.
  HWY_INLINE Floats Partners(int v, int distance) const {
    const Int32s lanes =
        hn::Xor(hn::Iota(kInt32, 0), hn::Set(kInt32, distance));
    return hn::TableLookupLanes(vectors_[v], hn::IndicesFromVec(kF32, lanes));
  }

  Floats vectors_[kVectors];
};

// One group, rotated and ready to be rounded.
class Int8Group {
 public:
  // Loads and rotates the group. `load(k)` returns the vector at element k.
  template <typename Load>
  HWY_INLINE void Rotate(int depth, Load load) {
    depth_ = depth;
    Int32s largest = hn::Zero(kInt32);
    for (int first = 0; first < depth; first += int8::kBlock) {
      Int8Block block([&](int k) HWY_ATTR { return load(first + k); });
      block.FlipSigns();
      block.Transform();
      block.Store(values_ + first);
      largest = block.Largest(largest);
    }
    largest_ =
        std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInt32, largest)));
  }

  // Returns the smallest scale that keeps codes in range. It is zero for values
  // so small that its inverse could overflow, and NaN if any value is not
  // finite, so that the product shows it.
  HWY_INLINE float Scale() const {
    if (largest_ < 0x1p-100F) return 0;
    return largest_ <= std::numeric_limits<float>::max()
               ? largest_ * (1.0F / 127)
               : std::numeric_limits<float>::quiet_NaN();
  }

  // Writes the codes and returns their sum. `scale` must be at least Scale().
  HWY_INLINE int32_t Round(float scale, int8_t* codes) const {
    if (!(scale > 0)) {
      std::fill_n(codes, depth_, 0);
      return 0;
    }
    // Adding this rounds to nearest even, and leaves the code in the low bits.
    const Floats shifter = hn::Set(kF32, 0x1.8p23F);
    const Floats inverse = hn::Set(kF32, 1 / scale);
    const hn::Rebind<int8_t, hn::ScalableTag<float>> bytes;
    Int32s sum = hn::Zero(kInt32);
    for (int k = 0; k < depth_; k += kLanes) {
      const Floats shifted =
          hn::Add(hn::Mul(hn::LoadU(kF32, values_ + k), inverse), shifter);
      const Int32s code =
          hn::Sub(hn::BitCast(kInt32, shifted), hn::BitCast(kInt32, shifter));
      hn::StoreU(hn::DemoteTo(bytes, code), bytes, codes + k);
      sum = hn::Add(sum, code);
    }
    return hn::GetLane(hn::SumOfLanes(kInt32, sum));
  }

 private:
  alignas(64) float values_[int8::kGroup];
  int depth_;
  float largest_;
};

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QUIRE_KERNELS_CPU_MATMUL_INT8_QUANTIZE_INL_H_
