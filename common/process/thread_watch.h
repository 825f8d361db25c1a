// Tells a frozen thread from a busy one. A serving thread registers itself, and
// beats whenever it comes round its loop:
//
//   WatchedThread watched("engine");
//   while (...) {
//     watched.Beat();
//     // Wait for at most kHeartbeatPeriod, then work.
//   }
//
// Using the CPU is a sign of life too, so long work needs no beats.

#ifndef QUIRE_COMMON_PROCESS_THREAD_WATCH_H_
#define QUIRE_COMMON_PROCESS_THREAD_WATCH_H_

#include <atomic>
#include <chrono>
#include <ctime>

#include "absl/status/status.h"
#include "common/process/heartbeat.h"

namespace quire {

// A thread that has not beaten for either of these is frozen.
struct ThreadLimits {
  // The time for which it has used no CPU.
  std::chrono::milliseconds silence{0};
  // The CPU time that it has used: far more than any request costs.
  std::chrono::milliseconds work = std::chrono::minutes(5);
};

// Watches the thread that creates it, and which must also destroy it.
class WatchedThread {
 public:
  // `name` also becomes the thread's name, unless it is the main thread, whose
  // name is the process's. It must be a literal of at most 15 characters.
  explicit WatchedThread(const char* name);
  WatchedThread(const WatchedThread&) = delete;
  WatchedThread& operator=(const WatchedThread&) = delete;
  ~WatchedThread();

  void Beat() { has_beaten_.store(true, std::memory_order_relaxed); }

  // Fails, with its name, if any watched thread of this process is frozen. Call
  // it once every kHeartbeatPeriod. It counts calls and not the time between
  // them, so a process that was stopped or suspended as a whole does not fail.
  static absl::Status CheckAll(const ThreadLimits& limits);

 private:
  absl::Status Check(const ThreadLimits& limits);

  const char* const name_;
  clockid_t cpu_clock_{};
  std::atomic<bool> has_beaten_ = true;
  // The registry's lock guards the rest.
  std::chrono::nanoseconds cpu_at_beat_{0};
  std::chrono::nanoseconds cpu_at_check_{0};
  std::chrono::milliseconds silent_for_{0};
};

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_THREAD_WATCH_H_
