#ifndef QUIRE_KERNELS_COLLECTIVE_SHARED_BARRIER_H_
#define QUIRE_KERNELS_COLLECTIVE_SHARED_BARRIER_H_

#include <atomic>
#include <cstdint>

namespace quire::kernels {

// One rank's handle on a barrier between processes. A waiting rank spins
// briefly, then yields its core, then sleeps.
class SharedBarrier {
 public:
  // What the ranks share. It starts as zero bytes.
  struct State {
    // Twice the arrivals so far, plus 1 once broken. Sleepers wait on it.
    std::atomic<uint32_t> word;
    std::atomic<uint32_t> sleepers;
  };

  // `state` must outlive this.
  SharedBarrier(State* state, int num_ranks)
      : state_(state), num_ranks_(num_ranks) {}

  // Waits for every rank. False if the barrier was broken before all came;
  // it must not be called again then.
  bool ArriveAndWait();

  // Ends every rank's wait, for good. Any thread may call it.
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
  uint32_t goal_ = 0;  // The word at which the current round is complete.
  int waits_without_yielding_ = 0;
  int penalty_ = 0;  // What that was last set to, fading.
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_SHARED_BARRIER_H_
