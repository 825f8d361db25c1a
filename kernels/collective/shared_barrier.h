#ifndef QUIRE_KERNELS_COLLECTIVE_SHARED_BARRIER_H_
#define QUIRE_KERNELS_COLLECTIVE_SHARED_BARRIER_H_

#include <atomic>
#include <cstdint>

namespace quire::kernels {

// One rank's handle on a barrier between processes. A waiting rank spins
// briefly, then yields its core, then sleeps.
class SharedBarrier {
 public:
  // The part that lives in shared memory. It must start as zero bytes.
  struct State {
    // The futex word: twice the number of arrivals so far, plus 1 if broken.
    std::atomic<uint32_t> word;
    std::atomic<uint32_t> sleepers;
  };

  // `state` must outlive this.
  SharedBarrier(State* state, int num_ranks)
      : state_(state), num_ranks_(num_ranks) {}

  // Waits for every rank. Returns false if the barrier was broken before all
  // arrived, and must then not be called again.
  bool ArriveAndWait();

  // Ends all current and future waits, on every rank. Any thread may call it.
  void Break();

 private:
  bool IsComplete(uint32_t word) const;
  bool IsOver(uint32_t word) const;
  bool Spin() const;
  bool Yield();
  void Sleep();
  void WakeSleepers();

  State* state_;
  uint32_t num_ranks_;
  uint32_t goal_ = 0;  // The value of `word` that completes this round.
  int waits_without_yielding_ = 0;
  int backoff_ = 0;  // How many waits skip yielding after a lost slice.
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_SHARED_BARRIER_H_
