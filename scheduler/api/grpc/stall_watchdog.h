#ifndef QUIRE_SCHEDULER_API_GRPC_STALL_WATCHDOG_H_
#define QUIRE_SCHEDULER_API_GRPC_STALL_WATCHDOG_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <thread>
#include <unordered_set>

#include "common/mutex.h"

namespace quire::scheduler {

// Cuts off clients that have stopped reading. A timer for each write would cost
// more than the write, so one thread checks all calls periodically, and
// sleeps while there are none. Thread-safe.
class StallWatchdog {
 public:
  using Clock = std::chrono::steady_clock;

  // Registers one call with the watchdog, which must outlive the Watch.
  class Watch {
   public:
    // `cut_off` runs on the watchdog's thread, never after the destructor, and
    // must not create or destroy a Watch.
    Watch(StallWatchdog& watchdog, std::function<void()> cut_off);
    ~Watch();

    void WriteStarted() { deadline_ = Clock::now() + watchdog_.timeout_; }
    void WriteEnded() { deadline_ = Clock::time_point::max(); }

   private:
    friend class StallWatchdog;

    StallWatchdog& watchdog_;
    std::function<void()> cut_off_;
    std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  };

  // A write may be pending for `timeout`, and up to a tenth more.
  explicit StallWatchdog(Clock::duration timeout);
  ~StallWatchdog();

 private:
  void Run();

  const Clock::duration timeout_;
  Mutex mutex_;
  CondVar changed_;
  std::unordered_set<Watch*> watches_ ABSL_GUARDED_BY(mutex_);
  bool asleep_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_STALL_WATCHDOG_H_
