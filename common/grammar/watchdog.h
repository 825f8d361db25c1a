#ifndef QUIRE_COMMON_GRAMMAR_WATCHDOG_H_
#define QUIRE_COMMON_GRAMMAR_WATCHDOG_H_

#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "common/mutex.h"

struct LlgCancellationHandle;

namespace quire::grammar {

// The CPU time that the calling thread has used.
std::chrono::nanoseconds ThreadCpuTime();

// Cancels calls into llguidance that run too long. Its own limits miss some
// work: under an ambiguous grammar one mask can take half a minute. Time is a
// thread's CPU time, so a busy host cancels nothing more. Thread-safe.
class Watchdog {
 public:
  // While this lasts, `handle` is cancelled soon after the calling thread's
  // ThreadCpuTime() passes `deadline`.
  class Watch {
   public:
    Watch(Watchdog& watchdog, const LlgCancellationHandle* handle,
          std::chrono::nanoseconds deadline);
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch();

   private:
    friend class Watchdog;

    Watchdog& watchdog_;
    const LlgCancellationHandle* const handle_;
    const std::chrono::nanoseconds deadline_;
    clockid_t clock_{};
  };

  Watchdog();
  ~Watchdog();

 private:
  void Run();

  Mutex mutex_;
  CondVar changed_;
  std::vector<const Watch*> watches_ ABSL_GUARDED_BY(mutex_);
  // How many more times the thread looks. It stays awake between a stream's
  // masks, so that none of them has to wake it.
  int rounds_left_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_WATCHDOG_H_
