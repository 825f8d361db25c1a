#ifndef QUIRE_WORKER_RUNTIME_MASKS_MASK_CREDIT_H_
#define QUIRE_WORKER_RUNTIME_MASKS_MASK_CREDIT_H_

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "common/grammar/watchdog.h"
#include "common/mutex.h"

namespace quire::worker {

// How much more time steps may spend on some masks. It decides only
// which thread computes a mask, and never what is drawn. Thread-safe.
class MaskCredit {
 public:
  using Duration = std::chrono::nanoseconds;

  // What each mask earns: about the time to try every token once.
  static Duration AllowanceFor(int32_t vocab_size) {
    return std::max<Duration>(std::chrono::milliseconds(1),
                              vocab_size * Duration(20));
  }

  MaskCredit(Duration burst, Duration allowance)
      : burst_(burst), allowance_(allowance), left_(burst) {}

  bool overdrawn() const {
    const MutexLock lock(mutex_);
    return left_ <= Duration::zero();
  }

  // Runs `work`, and pays its CPU time, so that a busy host costs nothing.
  void Spend(absl::FunctionRef<void()> work) {
    const Duration began = grammar::ThreadCpuTime();
    work();
    const Duration cost = grammar::ThreadCpuTime() - began;
    const MutexLock lock(mutex_);
    left_ = std::clamp(left_ + allowance_ - cost, -burst_, burst_);
  }

 private:
  const Duration burst_;
  const Duration allowance_;
  mutable Mutex mutex_;
  Duration left_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_MASKS_MASK_CREDIT_H_
