#ifndef QUIRE_SCHEDULER_SERVICE_LIFECYCLE_H_
#define QUIRE_SCHEDULER_SERVICE_LIFECYCLE_H_

#include <chrono>
#include <optional>

#include "absl/status/status.h"
#include "common/files.h"
#include "common/mutex.h"
#include "common/process/thread_watch.h"

namespace quire::scheduler {

// Derives the scheduler's phase from stop signals and the engine's callbacks.
// Probes, admission and the exit code all follow the phase. SetWorkersReady and
// Fail are thread-safe; only the main thread may call the other methods.
class Lifecycle {
 public:
  // kWaiting and kServing alternate. After them, the phase only moves forward.
  enum class Phase {
    kWaiting,  // For workers.
    kServing,
    kDraining,  // After SIGTERM.
    kStopping,  // After SIGINT, a second SIGTERM or a failure.
  };

  // Makes stop signals end the process at once, with code 0, until Open.
  static void ExitOnStopSignals();

  // Call it before starting threads, which inherit the blocked signals.
  absl::Status Open();

  void SetWorkersReady(bool ready);
  void Fail(absl::Status failure);

  // Returns when the phase may have changed, or after `timeout`. From the
  // first call on, the main thread is watched, and must keep calling.
  Phase Wait(std::chrono::milliseconds timeout = kHeartbeatPeriod);

  absl::Status failure() const;

 private:
  using Clock = std::chrono::steady_clock;

  void ReadSignals();

  FileDescriptor signals_;
  FileDescriptor changed_;
  std::optional<Clock::time_point> draining_since_;
  bool interrupted_ = false;
  std::optional<WatchedThread> main_thread_;

  mutable Mutex mutex_;
  bool workers_ready_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_SERVICE_LIFECYCLE_H_
