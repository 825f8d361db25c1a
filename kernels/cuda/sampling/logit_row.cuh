// The searches that one block makes in one row of logits, without sorting it.
//
// Token weights are fixed-point, so sums are exact and no result depends on the
// order of additions or on the block's size. The row is cut into tiles, each
// read by one warp. A pass skips the tiles whose maximum is below its floor.
//
// All threads must make each call together, with the same arguments, and get
// the same result. The block's size must be a power of two.

#ifndef QUIRE_KERNELS_CUDA_SAMPLING_LOGIT_ROW_CUH_
#define QUIRE_KERNELS_CUDA_SAMPLING_LOGIT_ROW_CUH_

#include <algorithm>
#include <cstdint>
#include <limits>

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/operations.h"
#include "kernels/sample_rules.h"

namespace quire::kernels::cuda {

inline constexpr int kMaxSampleThreads = 1024;
inline constexpr int kLogitTile = 512;
inline constexpr int kMaxLogitTiles = kMaxVocabSize / kLogitTile;

// A count of tokens, or a sum of their weights.
using Mass = uint64_t;

__device__ inline Mass WarpMass(Mass mass) {
  // Sum in pieces, since the warp reduction instruction adds only 32 bits.
  constexpr int kBits = 22;
  Mass total = 0;
#pragma unroll
  for (int shift = 0; shift < 64; shift += kBits) {
    const uint32_t piece = (mass >> shift) & ((1 << kBits) - 1);
    total += Mass{__reduce_add_sync(kAllLanes, piece)} << shift;
  }
  return total;
}

// An array of masses in shared memory, where only 32-bit atomic adds are
// native. The halves lie apart, so that each add can use all the banks.
class MassTable {
 public:
  __device__ Mass operator[](int i) const {
    return Mass{high_[i]} << 32 | low_[i];
  }

  __device__ void Set(int i, Mass mass) {
    low_[i] = mass;
    high_[i] = mass >> 32;
  }

  __device__ void AddAtomically(int i, Mass mass) {
    const auto low = static_cast<uint32_t>(mass);
    const uint32_t carry = atomicAdd(&low_[i], low) > ~low ? 1 : 0;
    const uint32_t high = static_cast<uint32_t>(mass >> 32) + carry;
    if (high != 0) atomicAdd(&high_[i], high);
  }

 private:
  uint32_t low_[kMaxLogitTiles];
  uint32_t high_[kMaxLogitTiles];
};

// Maps logits to integers of the same order, with one key for +0 and -0.

__device__ inline int32_t KeyOf(float logit) {
  const int32_t bits = __float_as_int(logit);
  return bits < 0 ? INT32_MIN - bits : bits;
}

__device__ inline float LogitOf(int32_t key) {
  return __int_as_float(key < 0 ? INT32_MIN - key : key);
}

// A filter that keeps logits above `logit`, and ties up to the id `last`.
struct Cutoff {
  __device__ bool Keeps(TokenId token, float other) const {
    return other > logit || (other == logit && token <= last);
  }

  float logit = kNoFloor;
  TokenId last = INT32_MAX;
};

// The item at which a running sum of masses reaches its goal.
struct Crossing {
  int index;
  Mass needed;   // How much of that item's mass is needed; positive.
  Mass surplus;  // The rest of that item's mass.
};

// Histogram bins of equal width, from `highest` down. The last starts near
// `low` and is unbounded. A lower logit never rounds into an earlier bin.
class LogitBins {
 public:
  __device__ LogitBins(float highest, float low, int count)
      : highest_(highest),
        last_(count - 1),
        scale_(fmaxf(Saturate(last_ / (highest - low)),
                     std::numeric_limits<float>::min())) {}

  __device__ int last() const { return last_; }

  __device__ int Of(float logit) const {
    // Round by addition, since conversions share a busy unit with Exp2().
    constexpr float kWhole = 0x1p23F;
    const float place = fmaf(highest_ - logit, scale_, kWhole);
    return min(__float_as_int(place) - __float_as_int(kWhole), last_);
  }

 private:
  float highest_;
  int last_;
  float scale_;
};

class LogitRow {
 public:
  // The logits in one bin. `logits` lists them all if `count` <= kCapacity.
  struct BinMembers {
    static constexpr int kCapacity = 2048;

    int count;
    int32_t highest_key;
    int32_t lowest_key;
    float logits[kCapacity];
  };

  struct Shared {
    MassTable masses;  // Per tile, or per histogram bin.
    BinMembers members;
    float maxima[kMaxLogitTiles];
    Mass warp_masses[kWarpSize];
    Crossing crossing;
  };
  static_assert(2 * kMaxSampleThreads <= kMaxLogitTiles);

  __device__ LogitRow(int size, Shared& shared)
      : size_(size), tiles_(DivideUp(size, kLogitTile)), shared_(shared) {}

  // Makes `logits` the current row. Returns false if nothing can be drawn.
  __device__ __forceinline__ bool Scan(const float* logits) {
    constexpr float kInfinity = -kImpossible;
    logits_ = logits;
    __syncthreads();
    for (int tile = Warp(); tile < tiles_; tile += Warps()) {
      float highest = kImpossible;
      bool usable = true;
      VisitTile(tile, [&](TokenId, float logit) {
        highest = fmaxf(highest, logit);
        usable &= logit < kInfinity;
      });
      highest = WarpMax(usable ? highest : kInfinity);
      if (Lane() == 0) shared_.maxima[tile] = highest;
    }
    __syncthreads();
    float highest = kImpossible;
    for (int tile = Lane(); tile < tiles_; tile += kWarpSize) {
      highest = fmaxf(highest, shared_.maxima[tile]);
    }
    highest_ = WarpMax(highest);
    return isfinite(highest_);
  }

  __device__ int size() const { return size_; }
  __device__ float highest() const { return highest_; }

  // Calls `visit(token, logit)`, on some thread, for each logit >= `floor`,
  // which must be finite.
  template <typename Visit>
  __device__ __forceinline__ void ForEach(float floor, Visit visit) const {
    ForEachTile([&](float highest) { return highest >= floor; },
                [&](TokenId token, float logit) {
                  if (logit >= floor) visit(token, logit);
                });
  }

  // Below, `measure(logit)` is a token's mass, which must be positive for some
  // token that takes part. A goal must be positive, and is capped at the total.

  template <typename Measure>
  __device__ __forceinline__ Mass Total(Measure measure) const {
    Mass mass = 0;
    ForEach(kNoFloor, [&](TokenId, float logit) { mass += measure(logit); });
    ShareWarpMass(mass);
    const Mass total = MassOfWarps(Warps());
    __syncthreads();
    return total;
  }

  // Sums the masses of the tokens that `cutoff` keeps, in order of id, and
  // returns the token at which the sum reaches `goal_of(total)`.
  template <typename Measure, typename Goal>
  __device__ __forceinline__ TokenId Locate(const Cutoff& cutoff,
                                            Measure measure,
                                            Goal goal_of) const {
    const auto mass_of = [&](TokenId token, float logit) -> Mass {
      return cutoff.Keeps(token, logit) ? measure(logit) : 0;
    };
    for (int tile = Warp(); tile < tiles_; tile += Warps()) {
      Mass mass = 0;
      if (shared_.maxima[tile] >= cutoff.logit) {
        VisitTile(tile, [&](TokenId token, float logit) {
          mass += mass_of(token, logit);
        });
        mass = WarpMass(mass);
      }
      if (Lane() == 0) shared_.masses.Set(tile, mass);
    }
    const Crossing tile = CrossMasses(tiles_, goal_of);
    const TokenId first = tile.index * kLogitTile;
    const Crossing within = Cross(
        min(kLogitTile, size_ - first),
        [&](int i) { return mass_of(first + i, logits_[first + i]); },
        [&](Mass) { return tile.needed; });
    return first + within.index;
  }

  // Among the logits >= `floor`, keeps the smallest set of likeliest tokens
  // whose mass reaches `goal_of(total)`. Ties go to the lowest ids. This is
  // fastest if the cutoff is above `hint`.
  //
  // One pass builds a histogram of mass, and another lists the bin in which the
  // goal falls. Only that list is searched further.
  template <typename Measure, typename Goal>
  __device__ __forceinline__ Cutoff Nucleus(float floor, float hint,
                                            Measure measure,
                                            Goal goal_of) const {
    const LogitBins bins(highest_, fmaxf(floor, hint), 2 * blockDim.x);
    WeighBins(floor, bins, measure);
    const Crossing bin = CrossMasses(bins.last() + 1, goal_of);
    const BinMembers& members = ListBin(floor, bins, bin.index);
    const Level level = Select(
        LogitOf(members.highest_key), LogitOf(members.lowest_key), measure,
        bin.needed, [&](float low, auto add) {
          if (members.count > BinMembers::kCapacity) {
            return ForEach(low, [&](TokenId, float logit) { add(logit); });
          }
          for (int i = threadIdx.x; i < members.count; i += blockDim.x) {
            add(members.logits[i]);
          }
        });
    return BreakTies(level, measure);
  }

  // Keeps the `count` likeliest tokens, or all possible ones if there are
  // fewer. Ties go to the lowest ids, unless `all_ties` keeps them all.
  __device__ __forceinline__ Cutoff TopTokens(int count, bool all_ties) const {
    const auto one = [](float) { return Mass{1}; };
    float floor = kImpossible;
    if (count <= tiles_) {
      // At least k logits are as high as the k-th highest tile maximum.
      floor = Select(highest_, kImpossible, one, count, [&](float, auto add) {
                for (int i = threadIdx.x; i < tiles_; i += blockDim.x) {
                  add(shared_.maxima[i]);
                }
              }).logit;
    }
    const Level level = Select(
        highest_, fmaxf(floor, kNoFloor), one, count, [&](float low, auto add) {
          ForEach(low, [&](TokenId, float logit) { add(logit); });
        });
    return all_ties ? Cutoff{level.logit} : BreakTies(level, one);
  }

 private:
  // The logit at which a sum from the top reaches its goal.
  struct Level {
    float logit;
    Mass needed;   // How much of its tokens' mass is needed.
    Mass surplus;  // The rest of their mass.
  };

  __device__ static int Lane() { return threadIdx.x % kWarpSize; }
  __device__ static int Warp() { return threadIdx.x / kWarpSize; }
  __device__ static int Warps() { return blockDim.x / kWarpSize; }
  __device__ static int ThreadBits() { return 31 - __clz(blockDim.x); }

  __device__ static float WarpMax(float logit) {
    return LogitOf(__reduce_max_sync(kAllLanes, KeyOf(logit)));
  }

  // The warp's loads are coalesced at any alignment, and all are issued before
  // the first is used. Tokens past the end read as kImpossible.
  template <typename Visit>
  __device__ __forceinline__ void VisitTile(int tile, Visit visit) const {
    constexpr int kEach = kLogitTile / kWarpSize;
    const TokenId first = tile * kLogitTile + Lane();
    const float* const from = logits_ + first;
    const int left = size_ - first;
    float logits[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      logits[i] = i * kWarpSize < left ? from[i * kWarpSize] : kImpossible;
    }
#pragma unroll
    for (int i = 0; i < kEach; ++i) visit(first + i * kWarpSize, logits[i]);
  }

  // Visits every token of the tiles for whose maximum `wanted` returns true.
  template <typename Wanted, typename Visit>
  __device__ __forceinline__ void ForEachTile(Wanted wanted,
                                              Visit visit) const {
    for (int tile = Warp(); tile < tiles_; tile += Warps()) {
      if (wanted(shared_.maxima[tile])) VisitTile(tile, visit);
    }
  }

  // There are two bins per thread.
  __device__ void ClearBins() const {
    shared_.masses.Set(threadIdx.x, 0);
    shared_.masses.Set(threadIdx.x + blockDim.x, 0);
    __syncthreads();
  }

  template <typename Measure>
  __device__ __forceinline__ void WeighBins(float floor, const LogitBins& bins,
                                            Measure measure) const {
    ClearBins();
    // Most tokens fall in the last bin, so it is summed in a register instead.
    Mass last = 0;
    ForEachTile([&](float highest) { return highest >= floor; },
                [&](TokenId, float logit) {
                  const Mass mass = logit >= floor ? measure(logit) : 0;
                  const int bin = bins.Of(logit);
                  if (bin == bins.last()) {
                    last += mass;
                  } else {
                    shared_.masses.AddAtomically(bin, mass);
                  }
                });
    last = WarpMass(last);
    if (Lane() == 0) shared_.masses.AddAtomically(bins.last(), last);
  }

  __device__ __forceinline__ const BinMembers& ListBin(float floor,
                                                       const LogitBins& bins,
                                                       int bin) const {
    BinMembers& members = shared_.members;
    if (threadIdx.x == 0) {
      members.count = 0;
      members.highest_key = INT32_MIN;
      members.lowest_key = INT32_MAX;
    }
    __syncthreads();
    int32_t highest_key = INT32_MIN;
    int32_t lowest_key = INT32_MAX;
    ForEachTile([&](float highest) { return bins.Of(highest) <= bin; },
                [&](TokenId, float logit) {
                  if (bins.Of(logit) != bin || logit < floor) return;
                  highest_key = max(highest_key, KeyOf(logit));
                  lowest_key = min(lowest_key, KeyOf(logit));
                  const int place = atomicAdd(&members.count, 1);
                  if (place < BinMembers::kCapacity)
                    members.logits[place] = logit;
                });
    highest_key = __reduce_max_sync(kAllLanes, highest_key);
    lowest_key = __reduce_min_sync(kAllLanes, lowest_key);
    if (Lane() == 0) {
      atomicMax(&members.highest_key, highest_key);
      atomicMin(&members.lowest_key, lowest_key);
    }
    __syncthreads();
    return members;
  }

  // Keeps only as many of the level's tokens as are needed, lowest ids first.
  template <typename Measure>
  __device__ __forceinline__ Cutoff BreakTies(const Level& level,
                                              Measure measure) const {
    Cutoff cutoff{level.logit};
    const Mass each = measure(level.logit);
    if (level.surplus < each) return cutoff;
    cutoff.last = Locate(
        cutoff, [&](float logit) { return logit == level.logit ? each : 0; },
        [&](Mass) { return level.needed; });
    return cutoff;
  }

  __device__ void ShareWarpMass(Mass mass) const {
    mass = WarpMass(mass);
    if (Lane() == 0) shared_.warp_masses[Warp()] = mass;
    __syncthreads();
  }

  __device__ Mass MassOfWarps(int count) const {
    return WarpMass(Lane() < count ? shared_.warp_masses[Lane()] : 0);
  }

  // Finds where the running sum of `mass_of(i)`, for i below `count`, reaches
  // `goal_of(total)`. Each thread sums a run of items.
  template <typename MassOf, typename Goal>
  __device__ __forceinline__ Crossing Cross(int count, MassOf mass_of,
                                            Goal goal_of) const {
    const int run = ((count - 1) >> ThreadBits()) + 1;
    const int first = threadIdx.x * run;
    Mass own = 0;
#pragma unroll 1
    for (int i = first; i < min(first + run, count); ++i) own += mass_of(i);
    Mass through = own;
#pragma unroll
    for (int step = 1; step < kWarpSize; step *= 2) {
      const Mass earlier = __shfl_up_sync(kAllLanes, through, step);
      if (Lane() >= step) through += earlier;
    }
    ShareWarpMass(own);
    through += MassOfWarps(Warp());
    const Mass total = MassOfWarps(Warps());
    const Mass goal = std::min<Mass>(goal_of(total), total);

    Mass before = through - own;
    if (before < goal && goal <= through) {
      int i = first;
      Mass mass = mass_of(i);
      while (before + mass < goal) {
        before += mass;
        mass = mass_of(++i);
      }
      shared_.crossing = {i, goal - before, before + mass - goal};
    }
    __syncthreads();
    return shared_.crossing;
  }

  template <typename Goal>
  __device__ __forceinline__ Crossing CrossMasses(int count,
                                                  Goal goal_of) const {
    __syncthreads();
    return Cross(
        count, [&](int i) { return shared_.masses[i]; }, goal_of);
  }

  // A radix select among the values from `ceiling` down to `floor`. Each round
  // spreads the remaining keys over two bins per thread, and keeps the bin in
  // which the goal falls; a full block needs three rounds. `source(low, add)`
  // must call `add` with at least every value >= `low`.
  template <typename Measure, typename Source>
  __device__ __forceinline__ Level Select(float ceiling, float floor,
                                          Measure measure, Mass goal,
                                          Source source) const {
    // The keys from `top - span` to `top` remain, counted modulo 2^32.
    uint32_t top = KeyOf(ceiling);
    uint32_t span = top - KeyOf(floor);
    Crossing bin = {.needed = goal};
    do {
      const int shift = max(0, 32 - __clz(span) - (ThreadBits() + 1));
      ClearBins();
      source(LogitOf(top - span), [&](float logit) {
        const uint32_t depth = top - KeyOf(logit);
        if (depth > span) return;
        shared_.masses.AddAtomically(depth >> shift, measure(logit));
      });
      bin = CrossMasses((span >> shift) + 1, [&](Mass) { return bin.needed; });
      const uint32_t passed = static_cast<uint32_t>(bin.index) << shift;
      top -= passed;
      span = min(span - passed, (1U << shift) - 1);
    } while (span > 0);
    return {LogitOf(top), bin.needed, bin.surplus};
  }

  const float* logits_ = nullptr;
  int size_;
  int tiles_;
  float highest_ = 0;
  Shared& shared_;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_SAMPLING_LOGIT_ROW_CUH_
