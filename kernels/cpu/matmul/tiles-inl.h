// One pass of a matrix product over a panel of weights.

// Highway includes this once per SIMD target, so the guard toggles.
#if defined(QUIRE_KERNELS_CPU_MATMUL_TILES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef QUIRE_KERNELS_CPU_MATMUL_TILES_INL_H_
#undef QUIRE_KERNELS_CPU_MATMUL_TILES_INL_H_
#else
#define QUIRE_KERNELS_CPU_MATMUL_TILES_INL_H_
#endif

#include "hwy/highway.h"
#include "kernels/cpu/matmul/coded_panel-inl.h"
#include "kernels/cpu/matmul/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {

inline constexpr int kMaxTileRows = kMaxSums / 2;

// One or two rows need more vectors to keep the multipliers busy.
constexpr int TileVectors(int rows) {
  return std::min(kPanelVectors, rows <= 2 ? 8 : 2);
}

// Weights to prefetch while computing, advancing `step` bytes per pair of k.
struct Lookahead {
  uintptr_t address = 0;  // An integer, since it may run past the weights.
  int step = 0;

  template <int kLines>
  HWY_INLINE void Prefetch(int pairs) {
    QUIRE_UNROLL
    for (int line = 0; line < kLines; ++line) {
      PrefetchLine(reinterpret_cast<void*>(address + line * kLineBytes));
    }
    Skip(pairs);
  }

  HWY_INLINE void Skip(int pairs) { address += int64_t{step} * pairs; }
};

// Multiplies kRows packed input rows by TileVectors(kRows) vectors' worth of a
// plain panel's columns.
template <class Dot, int kRows>
HWY_NOINLINE void MultiplyTile(const typename Dot::Left* left,
                               const typename Dot::Right* first_column,
                               int depth, Lookahead ahead, float* out,
                               int64_t out_stride) {
  constexpr int kVectors = TileVectors(kRows);
  constexpr int kLinesPerPair =
      DivideUp<int>(2 * kVectors * kLanes * sizeof(*first_column), kLineBytes);
  SumTile<Dot, kRows, kVectors> sums;
  for (int block = 0; block < depth; block += kDepthBlock) {
    const typename Dot::Right* right[kVectors];
    QUIRE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      right[v] = first_column +
                 PanelIndex(Dot::kRightType, kPanelWidth, block, v * kLanes);
    }
    for (int k = 0; k < kDepthBlock; k += 2) {
      ahead.Prefetch<kLinesPerPair>(1);
      sums.AddPair(left + k, kDepthBlock, right, k * kPanelWidth, kPanelWidth);
    }
    left += kRows * kDepthBlock;
  }
  sums.Store(out, out_stride);
}

// The tallest tile that decodes weights on the fly, which uses execution units
// that multiplying leaves idle. Such a tile must be as wide as a panel.
inline constexpr int kMaxCodedRows = TileVectors(kMaxTileRows) == kPanelVectors
                                         ? kMaxTileRows
                                     : TileVectors(2) == kPanelVectors ? 2
                                                                       : 0;

// Multiplies kRows packed input rows by all of a coded panel's columns.
template <class Dot, int kRows>
HWY_NOINLINE void MultiplyCodedTile(const typename Dot::Left* left,
                                    const uint8_t* panel, int depth,
                                    Lookahead ahead, float* out,
                                    int64_t out_stride) {
  UnitReader units(panel, depth);
  SumTile<Dot, kRows, kPanelVectors> sums;
  for (int block = 0; block < depth; block += kDepthBlock) {
    units.BeginBlock(block);
    for (int k = 0; k < kDepthBlock; k += kUnitDepth) {
      ahead.Prefetch<3>(2);
      units.Load();
      QUIRE_UNROLL
      for (int pair = 0; pair < 2; ++pair) {
        Words columns[kPanelVectors];
        units.Pair(pair, columns);
        sums.AddPair(left + k + 2 * pair, kDepthBlock, columns);
      }
    }
    left += kRows * kDepthBlock;
  }
  sums.Store(out, out_stride);
}

// Decompresses a whole panel, for tiles that cannot decode on the fly.
HWY_INLINE void DecodePanel(const uint8_t* panel, int depth, Lookahead ahead,
                            uint32_t* plain) {
  UnitReader units(panel, depth);
  for (int k = 0; k < depth; k += kUnitDepth) {
    if (k % kDepthBlock == 0) units.BeginBlock(k);
    ahead.Prefetch<2>(2);
    units.Load();
    QUIRE_UNROLL
    for (int pair = 0; pair < 2; ++pair, plain += kPanelWidth) {
      Words columns[kPanelVectors];
      units.Pair(pair, columns);
      QUIRE_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        hn::Store(columns[v], kU32, plain + v * kLanes);
      }
    }
  }
}

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QUIRE_KERNELS_CPU_MATMUL_TILES_INL_H_
