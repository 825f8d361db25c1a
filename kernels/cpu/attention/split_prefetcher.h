#ifndef QUIRE_KERNELS_CPU_ATTENTION_SPLIT_PREFETCHER_H_
#define QUIRE_KERNELS_CPU_ATTENTION_SPLIT_PREFETCHER_H_

#include <cstdint>
#include <utility>

#include "kernels/cpu/attention/kv_split.h"
#include "kernels/cpu/matmul/panel.h"

namespace quire::kernels {

// Prefetches the K and V of an upcoming split, a little at a time, while the
// current split is computed. Blocks are too short and scattered for the
// hardware prefetcher.
//
// To keep memory busy, every long loop over a split takes about one step here
// per cache line that it reads. A step prefetches one line. Steps rotate among
// four address streams, which together get more bandwidth than one.
class SplitPrefetcher {
 private:
  static constexpr int kStreams = 4;

  // A span of steps during which each stream's addresses are contiguous.
  struct Run {
    uintptr_t next[kStreams];
    int64_t pairs;  // The steps that remain, divided by two.
  };

 public:
  static constexpr int kLine = 64;

  // A copy of the prefetcher's position, which a loop keeps in registers.
  class Steps {
   public:
    explicit Steps(SplitPrefetcher& prefetcher)
        : prefetcher_(prefetcher),
          advance_(prefetcher.advance_),
          skips_(prefetcher.skips_) {
      Follow(prefetcher.run_);
    }
    Steps(const Steps&) = delete;
    Steps& operator=(const Steps&) = delete;
    ~Steps() { prefetcher_.run_ = {{a_, b_, c_, d_}, pairs_}; }

    // Takes kSteps steps, which must be 1 or even.
    template <int kSteps>
    [[gnu::always_inline]] void Take() {
      if constexpr (kSteps == 1) {
        ahead_ = !ahead_;
        if (!ahead_) return;
      } else if constexpr (kSteps >= 4) {
        if (skips_left_-- > 0) return;
        skips_left_ = skips_;
      }
#pragma GCC unroll 4
      for (int i = 0; i < kSteps; i += 2) {
        if (pairs_ == 0) [[unlikely]] {
          if (prefetcher_.runs_started_ == prefetcher_.num_runs_) return;
          Follow(prefetcher_.runs_[prefetcher_.runs_started_++]);
        }
        --pairs_;
        PrefetchLine(reinterpret_cast<const void*>(a_));
        PrefetchLine(reinterpret_cast<const void*>(b_));
        // Stops GCC from keeping the streams in scarce vector registers.
        asm("" : "+r"(a_), "+r"(b_));
        a_ = std::exchange(c_, a_ + advance_);
        b_ = std::exchange(d_, b_ + advance_);
      }
    }

   private:
    [[gnu::always_inline]] void Follow(const Run& run) {
      a_ = run.next[0];
      b_ = run.next[1];
      c_ = run.next[2];
      d_ = run.next[3];
      pairs_ = run.pairs;
    }

    SplitPrefetcher& prefetcher_;
    uintptr_t advance_;
    uintptr_t a_, b_, c_, d_;  // The streams' addresses, next one first.
    int64_t pairs_;
    int skips_;
    int skips_left_ = 0;
    bool ahead_ = false;  // Steps come in pairs, so one may be early.
  };

  // Abandons the current split, and starts prefetching `split`.
  void Start(const KvCacheView& cache, const KvSplit& split);

  // A loop that prefetches faster than memory delivers stalls. When throttled,
  // Take() calls of four or more steps act only every fourth time.
  void SetThrottled(bool throttled) { skips_ = throttled ? 3 : 0; }

  void Stop() {
    run_ = {};
    runs_started_ = num_runs_ = 0;
  }

  bool finished() const {
    return run_.pairs == 0 && runs_started_ == num_runs_;
  }

 private:
  static constexpr int kMaxExtents = 2 * kKvSplit;

  struct Extent {
    uintptr_t first;
    int64_t lines;
  };

  void ListExtents(const KvCacheView& cache, const KvSplit& split);
  void AddRows(uintptr_t first, int rows, int64_t stride, int64_t bytes);
  void ShareAmongStreams();

  Run run_ = {};
  uintptr_t advance_ = kLine;  // A stream's advance per step.
  int skips_ = 0;  // Calls of Take() to skip after each one that acts.
  int runs_started_ = 0;
  int num_runs_ = 0;
  int num_extents_ = 0;
  int64_t lines_ = 0;
  Extent extents_[kMaxExtents];
  Run runs_[kMaxExtents + 1];  // All but the last end with an extent.
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_SPLIT_PREFETCHER_H_
