// Turns the rows of a strided cache into tiles
// (kernels/cpu/attention/kv_tiles.h). It only moves bytes, in the 16-byte
// vectors that every target has.

#ifndef QUIRE_KERNELS_CPU_ATTENTION_TILE_COPY_H_
#define QUIRE_KERNELS_CPU_ATTENTION_TILE_COPY_H_

#include <cstdint>
#include <cstring>
#include <utility>

#include "kernels/cpu/attention/kv_split.h"
#include "kernels/cpu/attention/split_prefetcher.h"
#include "kernels/cpu/matmul/panel.h"

namespace quire::kernels {

// Sixteen bytes, as units of kUnit bytes.
template <int kUnit>
struct Chunk {
  static constexpr int kBytes = 16;
  static constexpr int kUnits = kBytes / kUnit;
  using Unit =
      std::conditional_t<kUnit == 4, uint32_t,
                         std::conditional_t<kUnit == 2, uint16_t, uint8_t>>;
  using Vector [[gnu::vector_size(kBytes)]] = Unit;

  static Chunk Load(const void* from) {
    Chunk chunk;
    std::memcpy(&chunk.units, from, kBytes);
    return chunk;
  }

  void Store(void* to) const { std::memcpy(to, &units, kBytes); }

  // Interleaves the units of the two chunks' low (kHalf = 0) or high halves.
  template <int kHalf>
  Chunk Zip(Chunk other) const {
    return Zip<kHalf>(other, std::make_integer_sequence<int, kUnits>());
  }

  template <int kHalf, int... kIndex>
  Chunk Zip(Chunk other, std::integer_sequence<int, kIndex...> /*all*/) const {
    return {__builtin_shufflevector(
        units, other.units,
        (kHalf * kUnits / 2 + kIndex / 2 + kIndex % 2 * kUnits)...)};
  }

  Vector units;
};

// Transposes a square matrix of units by log2(side) perfect shuffles.
template <class Row>
[[gnu::always_inline]] inline void Transpose(Row (&rows)[Row::kUnits]) {
  constexpr int kSide = Row::kUnits;
#pragma GCC unroll 4
  for (int round = 0; round < __builtin_ctz(kSide); ++round) {
    Row zipped[kSide];
#pragma GCC unroll 8
    for (int i = 0; i < kSide / 2; ++i) {
      zipped[2 * i] = rows[i].template Zip<0>(rows[i + kSide / 2]);
      zipped[2 * i + 1] = rows[i].template Zip<1>(rows[i + kSide / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = zipped[i];
  }
}

// Copies `count` elements of each token's row into the K tile, starting at
// element `first` of the token's key.
template <DType kDType>
void CopyToKeyTile(const Stored<kDType>* const* rows, int first, int count,
                   SplitPrefetcher& prefetcher, Stored<kDType>* tile) {
  constexpr int kRun = PanelRun(kDType);
  using Row = Chunk<kRun * SizeOf(kDType)>;
  constexpr int kSide = Row::kUnits;
  const int whole = first % kRun == 0 ? count - count % (kSide * kRun) : 0;
  SplitPrefetcher::Steps steps(prefetcher);
  for (int token = 0; token < kKvTile; token += kSide) {
    const Stored<kDType>* from[kSide];
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) from[i] = rows[token + i];
    Stored<kDType>* to = tile + first * kKvTile + token * kRun;
    for (int d = 0; d < whole; d += kSide * kRun) {
      steps.Take<kSide / 4>();
      Row square[kSide];
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) square[i] = Row::Load(from[i] + d);
      Transpose(square);
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) {
        square[i].Store(to + (d + i * kRun) * kKvTile);
      }
    }
  }
  for (int d = whole; d < count; ++d) {
    for (int token = 0; token < kKvTile; ++token) {
      tile[PanelIndex(kDType, kKvTile, first + d, token)] = rows[token][d];
    }
  }
}

template <DType kDType>
void CopyToValueTile(const Stored<kDType>* const* rows, int count, int width,
                     SplitPrefetcher& prefetcher, Stored<kDType>* tile) {
  using Row = Chunk<SizeOf(kDType)>;
  constexpr int kStep = 2 * Row::kUnits;
  const int whole = count - count % kStep;
  SplitPrefetcher::Steps steps(prefetcher);
  for (int token = 0; token < kKvTile; token += 2) {
    const Stored<kDType>* even = rows[token];
    const Stored<kDType>* odd = rows[token + 1];
    Stored<kDType>* to = tile + token * width;
    for (int step = 0; step < whole; step += kStep) {
      steps.Take<1>();
#pragma GCC unroll 2
      for (int half = 0; half < 2; ++half) {
        const int d = step + half * Row::kUnits;
        const Row a = Row::Load(even + d);
        const Row b = Row::Load(odd + d);
        if constexpr (PanelRun(kDType) == 2) {
          a.template Zip<0>(b).Store(to + 2 * d);
          a.template Zip<1>(b).Store(to + 2 * d + Row::kUnits);
        } else {
          a.Store(to + d);
          b.Store(to + width + d);
        }
      }
    }
    for (int d = whole; d < count; ++d) {
      to[PanelIndex(kDType, width, 0, d)] = even[d];
      to[PanelIndex(kDType, width, 1, d)] = odd[d];
    }
  }
}

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_TILE_COPY_H_
