#ifndef QUIRE_SCHEDULER_SERVICE_WATCHDOG_H_
#define QUIRE_SCHEDULER_SERVICE_WATCHDOG_H_

#include <chrono>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "common/mutex.h"

namespace quire::scheduler {

// Decides whether the scheduler is healthy: no WatchedThread is frozen, and no
// listener is dead. Load and workers play no part, since a restart would cure
// neither and would end every stream. A supervisor gets heartbeats only while
// the scheduler is healthy. Thread-safe.
class Watchdog {
 public:
  // Heartbeats go to `heartbeat_fd` unless it is negative.
  Watchdog(double silence_seconds, int heartbeat_fd);
  ~Watchdog() { Stop(); }

  // `alive` is called on the watchdog's thread, and must not block.
  void AddListener(std::string name, std::function<bool()> alive);
  // Lets a supervisor check that a restart did not change the model.
  void SetModelIdentity(std::string identity);

  // Ends the checks, before the parts shut down. Only one thread may call it.
  void Stop();

  // UNAVAILABLE, naming the part at fault, if the last check failed.
  absl::Status health() const;

 private:
  struct Listener {
    std::string name;
    std::function<bool()> alive;
  };

  void Watch();
  absl::Status Check() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendHeartbeat(std::chrono::milliseconds timeout) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::chrono::milliseconds silence_;
  const int heartbeat_fd_;

  mutable Mutex mutex_;
  CondVar changed_;
  std::vector<Listener> listeners_ ABSL_GUARDED_BY(mutex_);
  std::string model_identity_ ABSL_GUARDED_BY(mutex_);
  absl::Status health_ ABSL_GUARDED_BY(mutex_);
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_SERVICE_WATCHDOG_H_
