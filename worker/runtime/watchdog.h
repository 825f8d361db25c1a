// A worker's state as probes, signals and its supervisor see it, and a thread
// that watches the step loop.
//
// When one rank hangs, all block in the collective. The epoch's end frees the
// healthy ones, so a rank that stays in its step is the one that hangs. No call
// can interrupt a kernel, so that rank exits, to be started again.

#ifndef QUIRE_WORKER_RUNTIME_WATCHDOG_H_
#define QUIRE_WORKER_RUNTIME_WATCHDOG_H_

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <thread>

#include "common/mutex.h"
#include "common/process/heartbeat.h"

namespace quire::worker {

// What any thread may do with the stream to the scheduler.
class StreamControl {
 public:
  virtual ~StreamControl() = default;

  virtual bool HasEnded() = 0;
  virtual void Cut() = 0;
  virtual void AskToLeave() = 0;
};

// Thread-safe.
class Watchdog {
 public:
  // Heartbeats go to `heartbeat_fd` unless it is negative. `give_up` is called
  // when the step loop is stuck for good, and should end the process.
  Watchdog(int rank, int heartbeat_fd, std::function<void()> give_up);
  ~Watchdog();

  // The step loop's side. The timeouts are Welcome's; 0 changes nothing.
  void SetTimeouts(double step_seconds, double silence_seconds);
  void Reach(WorkerStage stage);
  void EnterEpoch(std::shared_ptr<StreamControl> stream);
  void ExitEpoch();
  // Starts timing a step afresh, or stops. It takes no lock.
  void SetStepping(bool stepping) {
    step_began_ = stepping ? Clock::now() : kNever;
  }

  // Asks the scheduler for release, or returns false if no epoch is being
  // served and there is nothing to wait for.
  bool Leave();

  bool leaving() const;
  // Whether the worker is not stuck in a step.
  bool healthy() const;
  // Whether the worker has loaded its weights. Other ranks play no part, so
  // that an orchestrator which starts them one by one cannot deadlock.
  bool ready() const;

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  static constexpr Clock::time_point kNever = Clock::time_point::max();

  void Watch();
  void CheckEpoch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Seconds Overdue() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SendHeartbeat(Seconds timeout) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int rank_;
  const int heartbeat_fd_;
  const std::function<void()> give_up_;
  std::atomic<Clock::time_point> step_began_ = kNever;

  mutable Mutex mutex_;
  CondVar changed_;
  Seconds step_timeout_ ABSL_GUARDED_BY(mutex_){300};
  Seconds silence_ ABSL_GUARDED_BY(mutex_){20};
  WorkerStage stage_ ABSL_GUARDED_BY(mutex_) = WorkerStage::kStarting;
  // Null between epochs.
  std::shared_ptr<StreamControl> stream_ ABSL_GUARDED_BY(mutex_);
  std::optional<Clock::time_point> stream_ended_ ABSL_GUARDED_BY(mutex_);
  bool serving_ ABSL_GUARDED_BY(mutex_) = false;
  bool leaving_ ABSL_GUARDED_BY(mutex_) = false;
  bool closing_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_WATCHDOG_H_
