#ifndef QUIRE_KERNELS_CPU_ATTENTION_SPLIT_PREFETCHER_H_
#define QUIRE_KERNELS_CPU_ATTENTION_SPLIT_PREFETCHER_H_

#include <cstdint>
#include <utility>

#include "kernels/cpu/attention/kv_split.h"
#include "kernels/cpu/matmul/panel.h"

namespace quire::kernels {

// Brings the K and V of a split that is yet to come into the processor's cache,
// a little at a time, while the current one is computed. Pages are too short
// and scattered for the processor to do that by itself.
//
// Memory idles whenever nothing is asked of it, so every long loop over a split
// takes steps here: about one for each line that it reads. A step fetches a
// line of one of four streams, in turns, since four come faster than one.
class SplitFetcher {
 private:
  static constexpr int kStreams = 4;

  // For a while, each stream goes straight on.
  struct Run {
    uintptr_t next[kStreams];
    int64_t pairs;  // Of steps.
  };

 public:
  static constexpr int kLine = 64;

  // The fetcher's place, which a loop holds in registers.
  class Steps {
   public:
    explicit Steps(SplitFetcher& fetcher)
        : fetcher_(fetcher), pace_(fetcher.pace_), rests_(fetcher.rests_) {
      Follow(fetcher.run_);
    }
    Steps(const Steps&) = delete;
    Steps& operator=(const Steps&) = delete;
    ~Steps() { fetcher_.run_ = {{a_, b_, c_, d_}, pairs_}; }

    // One step, or an even number.
    template <int kSteps>
    [[gnu::always_inline]] void Take() {
      if constexpr (kSteps == 1) {
        ahead_ = !ahead_;
        if (!ahead_) return;
      } else if constexpr (kSteps >= 4) {
        if (rests_left_-- > 0) return;
        rests_left_ = rests_;
      }
#pragma GCC unroll 4
      for (int i = 0; i < kSteps; i += 2) {
        if (pairs_ == 0) [[unlikely]] {
          if (fetcher_.runs_started_ == fetcher_.num_runs_) return;
          Follow(fetcher_.runs_[fetcher_.runs_started_++]);
        }
        --pairs_;
        FetchLine(reinterpret_cast<const void*>(a_));
        FetchLine(reinterpret_cast<const void*>(b_));
        // Or GCC keeps the streams in vector registers, which products need.
        asm("" : "+r"(a_), "+r"(b_));
        a_ = std::exchange(c_, a_ + pace_);
        b_ = std::exchange(d_, b_ + pace_);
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

    SplitFetcher& fetcher_;
    uintptr_t pace_;
    uintptr_t a_, b_, c_, d_;  // The streams, in the order of their turns.
    int64_t pairs_;
    int rests_;
    int rests_left_ = 0;
    bool ahead_ = false;  // By one step, since they are taken in pairs.
  };

  // Drops whatever is left, and starts on `split`.
  void Start(const KvCacheView& cache, const KvSplit& split);

  // A loop that asks for lines faster than they come waits for them. With time
  // to spare, those that take four steps at once do so every fourth turn.
  void SetLeisurely(bool leisurely) { rests_ = leisurely ? 3 : 0; }

  void Stop() {
    run_ = {};
    runs_started_ = num_runs_ = 0;
  }

  bool finished() const {
    return run_.pairs == 0 && runs_started_ == num_runs_;
  }

 private:
  static constexpr int kMaxStretches = 2 * kKvSplit;

  struct Stretch {
    uintptr_t first;
    int64_t lines;
  };

  void ListStretches(const KvCacheView& cache, const KvSplit& split);
  void AddRows(uintptr_t first, int rows, int64_t stride, int64_t bytes);
  void ShareAmongStreams();

  Run run_ = {};
  uintptr_t pace_ = kLine;  // How far a stream advances in its turn.
  int rests_ = 0;  // Turns of a fast loop that pass between two with steps.
  int runs_started_ = 0;
  int num_runs_ = 0;
  int num_stretches_ = 0;
  int64_t lines_ = 0;
  Stretch stretches_[kMaxStretches];
  Run runs_[kMaxStretches + 1];  // All but the last end where a stretch does.
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_SPLIT_PREFETCHER_H_
