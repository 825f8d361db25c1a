// The steps of attention that depend on number types. The kernel calls them
// through pointers, so that it is compiled once for all types and variants.

// Highway includes this once per SIMD target, so the guard toggles.
#if defined(QUIRE_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H_) == \
    defined(HWY_TARGET_TOGGLE)
#ifdef QUIRE_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H_
#undef QUIRE_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H_
#else
#define QUIRE_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H_
#endif

#include <algorithm>

#include "hwy/highway.h"
#include "kernels/cpu/attention/rope_table.h"
#include "kernels/cpu/attention/scratch.h"
#include "kernels/cpu/exp-inl.h"
#include "kernels/cpu/matmul/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {

inline constexpr int kQueryStride = AttentionScratch::kQueryStride;
inline constexpr int kLogitStride = AttentionScratch::kLogitStride;

constexpr int TileVectors(int rows) {
  return rows <= 2 ? 4 : kMaxSums / kQueryTileRows;
}

// Returns the first column of vector `v` in a register tile that starts at
// `first`. Vectors that fall in one KV tile stay adjacent. Vectors past `end`
// recompute the last columns, and their results land in padding.
template <int kVectors>
HWY_INLINE unsigned ColumnOf(int first, int v, int end) {
  constexpr int kTogether = std::min(kVectors, kKvTile / kLanes);
  return std::min(first + RoundDown(v, kTogether) * kLanes,
                  end - kTogether * kLanes) +
         v % kTogether * kLanes;
}

// The prefetch steps per pair of k: one for each cache line that is read.
template <class Dot, int kVectors>
inline constexpr int kStepsPerPair = DivideUp(2 * kVectors * kLanes *
                                                  SizeOf(Dot::kRightType),
                                              SplitPrefetcher::kLine);

// Prefetches kCount elements, starting at `from`, into the L1 cache.
template <int kCount, typename Element>
HWY_INLINE void PrefetchToL1(const Element* from) {
  QUIRE_UNROLL
  for (int i = 0; i < kCount; i += SplitPrefetcher::kLine / sizeof(Element)) {
    __builtin_prefetch(from + i);
  }
}

// Below, `keys` covers whole tiles and is relative to the start of the split.

// dots[r][j] = q[r] . key j.
template <class Dot, int kRows, bool kPrefetch = true>
HWY_NOINLINE void DotKeyRows(const typename Dot::Left* q,
                             const SplitTiles& tiles, KeyRange keys, int width,
                             SplitPrefetcher& prefetcher, float* dots) {
  using Right = typename Dot::Right;
  constexpr int kVectors = TileVectors(kRows);
  SplitPrefetcher::Steps steps(prefetcher);
  for (int first = keys.begin; first < keys.end; first += kVectors * kLanes) {
    const Right* columns[kVectors];
    QUIRE_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const unsigned key = ColumnOf<kVectors>(first, v, keys.end);
      columns[v] = static_cast<const Right*>(tiles.keys[key / kKvTile]) +
                   key % kKvTile * PanelRun(Dot::kRightType);
    }
    SumTile<Dot, kRows, kVectors> sums;
    for (int d = 0; d < width; d += 2) {
      if (kPrefetch) steps.Take<kStepsPerPair<Dot, kVectors>>();
      sums.AddPair(q + d, kQueryStride, columns, d * kKvTile, kKvTile);
    }
    sums.Store(dots + first, kLogitStride);
  }
}

// states[r].values = sum over j of weights[r][j] * value j.
template <class Dot, int kRows, bool kPrefetch = true>
HWY_NOINLINE void SumValueRows(const typename Dot::Left* weights,
                               const SplitTiles& tiles, KeyRange keys,
                               int width, SplitPrefetcher& prefetcher,
                               SoftmaxState* states) {
  using Right = typename Dot::Right;
  constexpr int kVectors = TileVectors(kRows);
  SplitPrefetcher::Steps steps(prefetcher);
  for (int d = 0; d < width; d += kVectors * kLanes) {
    SumTile<Dot, kRows, kVectors> sums;
    for (int first = keys.begin; first < keys.end; first += kKvTile) {
      const Right* columns[kVectors];
      QUIRE_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        columns[v] =
            static_cast<const Right*>(tiles.values[first / kKvTile]) +
            ColumnOf<kVectors>(d, v, width) * PanelRun(Dot::kRightType);
      }
      constexpr int kRun = PanelRun(Dot::kRightType);
      const bool last = first + kKvTile == keys.end;
      const Right* next =
          static_cast<const Right*>(
              tiles.values[(last ? keys.begin : first + kKvTile) / kKvTile]) +
          ColumnOf<kVectors>(last ? d + kVectors * kLanes : d, 0, width) * kRun;
      for (int j = 0; j < kKvTile; j += 2) {
        // The hardware prefetcher cannot follow the jumps between tiles, and
        // few rows do too little work per line to hide the latency of L2.
        if constexpr (kRows < kQueryTileRows) {
          QUIRE_UNROLL
          for (int k = 0; k < 2; k += kRun) {
            PrefetchToL1<kVectors * kLanes * kRun>(next + (j + k) * width);
          }
        }
        if (kPrefetch) steps.Take<kStepsPerPair<Dot, kVectors>>();
        sums.AddPair(weights + first + j, kLogitStride, columns, j * width,
                     width);
      }
    }
    sums.Store(states->values + d, sizeof(SoftmaxState) / sizeof(float));
  }
}

// Returns true for most of a prefill, once the first query tile has prefetched
// everything. That case has loops without prefetch steps, which would slow it.
inline bool IsComputeOnly(int rows, const SplitPrefetcher& prefetcher) {
  return rows == kQueryTileRows && prefetcher.finished();
}

template <class Dot>
void StoreQuery(const float* q, int size, DType rounding, int row,
                AttentionScratch& scratch) {
  auto* to = reinterpret_cast<typename Dot::Left*>(scratch.q);
  for (int d = 0; d < TileHeadDim(size); d += kLanes) {
    Dot::StoreLeft(rounding, LoadUpTo(q + d, size - d),
                   to + row * kQueryStride + d);
  }
}

template <class Dot>
void DotKeys(int first_row, int rows, const SplitTiles& tiles, KeyRange keys,
             int width, SplitPrefetcher& prefetcher,
             AttentionScratch& scratch) {
  const auto* q = reinterpret_cast<const typename Dot::Left*>(scratch.q);
  if (IsComputeOnly(rows, prefetcher)) {
    return DotKeyRows<Dot, kQueryTileRows, false>(q + first_row * kQueryStride,
                                                  tiles, keys, width,
                                                  prefetcher, scratch.logits);
  }
  WithCount<kQueryTileRows>(rows, [&](auto count) {
    DotKeyRows<Dot, count()>(q + first_row * kQueryStride, tiles, keys, width,
                             prefetcher, scratch.logits);
  });
}

template <class Dot>
typename Dot::Left* WeightRow(int row, AttentionScratch& scratch) {
  return reinterpret_cast<typename Dot::Left*>(scratch.weights) +
         row * kLogitStride;
}

template <class Dot, int kVectors>
HWY_INLINE void StoreWeights(DType rounding, const Floats (&x)[kVectors],
                             typename Dot::Left* to) {
#if HWY_TARGET == HWY_AVX3
  // Rounding two vectors costs as much as rounding one.
  if constexpr (std::is_same_v<Dot, Bf16Dot> && kVectors % 2 == 0) {
    QUIRE_UNROLL
    for (int v = 0; v < kVectors; v += 2) {
      __m512i both;
      asm("vcvtne2ps2bf16 %1, %2, %0"
          : "=v"(both)
          : "v"(x[v].raw), "v"(x[v + 1].raw));
      _mm512_storeu_si512(to + v * kLanes, both);
    }
    return;
  }
#endif
  QUIRE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    Dot::StoreLeft(rounding, x[v], to + v * kLanes);
  }
}

template <class Dot, int kVectors>
HWY_INLINE void ExpScores(const float* scores, Floats largest,
                          Floats log2_scale, DType rounding,
                          typename Dot::Left* weights, Floats& total) {
  Floats x[kVectors];
  QUIRE_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Floats score = hn::Load(kF32, scores + v * kLanes);
    x[v] = hn::Mul(hn::Sub(score, largest), log2_scale);
  }
  Exp2NonPositive(kF32, x);
  QUIRE_UNROLL
  for (int v = 0; v < kVectors; ++v) total = hn::Add(total, x[v]);
  StoreWeights<Dot>(rounding, x, weights);
}

// Turns scores into weights, 2^((score - largest) * log2_scale), and sets the
// states' totals. A key always uses the same lane and a masked key adds exactly
// zero, so a total does not depend on how far `keys` extends.
template <class Dot>
void SoftmaxWeights(int rows, KeyRange keys, float log2_scale, DType rounding,
                    SplitPrefetcher& prefetcher, AttentionScratch& scratch) {
  constexpr int kTogether = kMaxSums / 3;
  const bool prefetch = !prefetcher.finished();
  SplitPrefetcher::Steps steps(prefetcher);
  const Floats factor = hn::Set(kF32, log2_scale);
  for (int r = 0; r < rows; ++r) {
    const float* scores = scratch.logits + r * kLogitStride;
    auto* weights = WeightRow<Dot>(r, scratch);
    const Floats largest = hn::Set(kF32, scratch.latest[r].largest);
    Floats total = hn::Zero(kF32);
    int j = keys.begin;
    for (; j + kTogether * kLanes <= keys.end; j += kTogether * kLanes) {
      if (prefetch) steps.Take<kTogether>();
      ExpScores<Dot, kTogether>(scores + j, largest, factor, rounding,
                                weights + j, total);
    }
    for (; j < keys.end; j += kLanes) {
      if (prefetch) steps.Take<1>();
      ExpScores<Dot, 1>(scores + j, largest, factor, rounding, weights + j,
                        total);
    }
    hn::Store(total, kF32, scratch.latest[r].totals);
  }
}

template <class Dot>
void SigmoidWeights(int rows, KeyRange keys, float /*log2_scale*/,
                    DType rounding, SplitPrefetcher& prefetcher,
                    AttentionScratch& scratch) {
  SplitPrefetcher::Steps steps(prefetcher);
  for (int r = 0; r < rows; ++r) {
    for (int j = keys.begin; j < keys.end; j += kLanes) {
      steps.Take<1>();
      const Floats x = hn::Load(kF32, scratch.logits + r * kLogitStride + j);
      Dot::StoreLeft(rounding, Sigmoid(kF32, x),
                     WeightRow<Dot>(r, scratch) + j);
    }
    // Giving every split the same maximum makes Merge() a plain sum.
    scratch.latest[r].largest = 0;
    hn::Store(hn::Zero(kF32), kF32, scratch.latest[r].totals);
  }
}

template <class Dot>
void SumValues(int rows, const SplitTiles& tiles, KeyRange keys, int width,
               SplitPrefetcher& prefetcher, AttentionScratch& scratch) {
  const auto* weights = WeightRow<Dot>(0, scratch);
  if (IsComputeOnly(rows, prefetcher)) {
    return SumValueRows<Dot, kQueryTileRows, false>(weights, tiles, keys, width,
                                                    prefetcher, scratch.latest);
  }
  WithCount<kQueryTileRows>(rows, [&](auto count) {
    SumValueRows<Dot, count()>(weights, tiles, keys, width, prefetcher,
                               scratch.latest);
  });
}

// Replaces the K tiles by rotated ones, of f32. `origin` has the angles of the
// split's first position.
template <DType kDType>
void RotateKeys(const RopeTable& rope, const RopeTable::Angles& origin,
                KeyRange keys, int width, SplitTiles& tiles,
                AttentionScratch& scratch) {
  for (int tile = keys.begin / kKvTile; tile < keys.end / kKvTile; ++tile) {
    const auto* from = static_cast<const Stored<kDType>*>(tiles.keys[tile]);
    float* to = scratch.rotated_keys + tile * kKvTile * width;
    tiles.keys[tile] = to;
    for (int j = 0; j < kKvTile; j += kLanes) {
      for (int d = 0; d < width; d += 2) {
        const auto* pair = from + d * kKvTile + j * PanelRun(kDType);
        QUIRE_UNROLL
        for (int pass = 0; pass < 2; ++pass) {
          hn::Store(WideningDot<kDType>::LoadRight(pair, kKvTile, pass), kF32,
                    to + (d + pass) * kKvTile + j);
        }
      }
    }
    for (int pair = 0; pair < rope.pairs(); ++pair) {
      const Floats origin_cos = hn::Set(kF32, origin.cos[pair]);
      const Floats origin_sin = hn::Set(kF32, origin.sin[pair]);
      const float* place = rope.InTile(tile, pair);
      float* first = to + rope.FirstOf(pair) * kKvTile;
      float* second = to + rope.SecondOf(pair) * kKvTile;
      for (int j = 0; j < kKvTile; j += kLanes) {
        const Floats c = hn::LoadU(kF32, place + j);
        const Floats s = hn::LoadU(kF32, place + kKvTile + j);
        const Floats cos = hn::NegMulAdd(s, origin_sin, hn::Mul(c, origin_cos));
        const Floats sin = hn::MulAdd(c, origin_sin, hn::Mul(s, origin_cos));
        const Floats a = hn::Load(kF32, first + j);
        const Floats b = hn::Load(kF32, second + j);
        hn::Store(hn::NegMulAdd(b, sin, hn::Mul(a, cos)), kF32, first + j);
        hn::Store(hn::MulAdd(a, sin, hn::Mul(b, cos)), kF32, second + j);
      }
    }
  }
}

struct Products {
  using Plain = WideningDot<DType::kF32>;

  decltype(&StoreQuery<Plain>) store_query = StoreQuery<Plain>;
  decltype(&RotateKeys<DType::kF32>) rotate_keys = nullptr;
  decltype(&DotKeys<Plain>) dot_keys = DotKeys<Plain>;
  decltype(&SoftmaxWeights<Plain>) make_weights = nullptr;
  decltype(&SumValues<Plain>) sum_values = nullptr;
};

inline Products ChooseProducts(const AttentionParams& params, SimdTarget target,
                               DType rounding) {
  Products products;
  const auto choose = [&]<class Dot>(Dot /*dot*/) {
    // Some steps use only a dot's left operand, so dots can share their code.
    using LeftDot =
        std::conditional_t<std::is_same_v<typename Dot::Left, float>,
                           Products::Plain, Dot>;
    if (params.rope.enabled()) {
      products.rotate_keys = RotateKeys<Dot::kRightType>;
    } else {
      products.store_query = StoreQuery<LeftDot>;
      products.dot_keys = DotKeys<Dot>;
    }
    products.make_weights =
        params.sigmoid ? SigmoidWeights<LeftDot> : SoftmaxWeights<LeftDot>;
    products.sum_values = SumValues<Dot>;
  };
  const DType stored = params.cache.shape.dtype;
  if (stored == DType::kFp8) {
    choose(WideningDot<DType::kFp8>());
  } else {
    WithDot(target, rounding, stored, choose);
  }
  return products;
}

}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // QUIRE_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H_
