// Decodes the panels of kernels/cpu/matmul/coded_panel.h in registers.

// Highway includes this once per SIMD target, so the guard toggles.
#if defined(QUIRE_KERNELS_CPU_MATMUL_CODED_PANEL_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef QUIRE_KERNELS_CPU_MATMUL_CODED_PANEL_INL_H_
#undef QUIRE_KERNELS_CPU_MATMUL_CODED_PANEL_INL_H_
#else
#define QUIRE_KERNELS_CPU_MATMUL_CODED_PANEL_INL_H_
#endif

#include "hwy/highway.h"
#include "kernels/cpu/matmul/coded_panel.h"
#include "kernels/cpu/matmul/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {

inline constexpr int kPanelVectors = kPanelWidth / kLanes;

// Walks a panel's units. For each, call Load(), and then Pair() twice.
class UnitReader {
 public:
  HWY_INLINE UnitReader(const uint8_t* panel, int depth)
      : codes_(panel), next_(panel + CodedHeaderBytes(depth)) {
#if HWY_TARGET != HWY_SCALAR
    table_ = hn::LoadDup128(kU8, panel);
#endif
  }

  // Must be called before the units of each kDepthBlock.
  HWY_INLINE void BeginBlock(int k) {
    flags_ = codes_[kCodes + k / kDepthBlock];
  }

  HWY_INLINE void Load() {
    low_ = next_;
    const uint8_t* high = low_ + 2 * kLineBytes;
    // A branch, though unpredictable, costs less than blending every unit.
    if (HWY_UNLIKELY(flags_ & 1)) {
      QUIRE_UNROLL
      for (int i = 0; i < kParts; ++i) {
        high_[0][i] = hn::Load(kU8, high + i * kPartBytes);
        high_[1][i] = hn::Load(kU8, high + kLineBytes + i * kPartBytes);
      }
      next_ += UnitBytes(true);
    } else {
      QUIRE_UNROLL
      for (int i = 0; i < kParts; ++i) {
        const Bytes codes = hn::Load(kU8, high + i * kPartBytes);
        high_[0][i] = LookUp(hn::And(codes, hn::Set(kU8, 0xF)));
        high_[1][i] = LookUp(hn::ShiftRight<4>(codes));
      }
      next_ += UnitBytes(false);
    }
    flags_ >>= 1;
  }

  // Decodes the unit's first or second pair of k, in a plain panel's layout.
  HWY_INLINE void Pair(int pair, Words (&columns)[kPanelVectors]) const {
    const uint8_t* line = low_ + pair * kLineBytes;
#if HWY_TARGET == HWY_SCALAR
    for (int column = 0; column < kPanelWidth; ++column) {
      const int i = PlaceInLine(column);
      const auto weight = [&](int at) -> uint32_t {
        return hn::GetLane(high_[pair][at]) << 8 | line[at];
      };
      columns[column] = hn::Set(kU32, weight(i) | weight(i + 1) << 16);
    }
#else
    QUIRE_UNROLL
    for (int i = 0; i < kParts; ++i) {
      const Bytes low = hn::Load(kU8, line + i * kPartBytes);
      columns[i] =
          hn::BitCast(kU32, hn::InterleaveLower(kU8, low, high_[pair][i]));
      columns[kParts + i] =
          hn::BitCast(kU32, hn::InterleaveUpper(kU8, low, high_[pair][i]));
    }
#endif
  }

 private:
  using Bytes = hn::Vec<hn::ScalableTag<uint8_t>>;
  static constexpr hn::ScalableTag<uint8_t> kU8 = {};
  static constexpr int kPartBytes = HWY_LANES(uint8_t);
  static constexpr int kParts = kLineBytes / kPartBytes;

  HWY_INLINE Bytes LookUp(Bytes codes) const {
#if HWY_TARGET == HWY_SCALAR
    return hn::Set(kU8, codes_[hn::GetLane(codes)]);
#else
    return hn::TableLookupBytes(table_, codes);
#endif
  }

  const uint8_t* codes_;
  const uint8_t* next_;
  const uint8_t* low_ = nullptr;
  uint32_t flags_ = 0;
  Bytes table_;
  Bytes high_[2][kParts];
};

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QUIRE_KERNELS_CPU_MATMUL_CODED_PANEL_INL_H_
