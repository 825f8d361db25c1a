#include "scheduler/service/watchdog.h"

#include <utility>

#include "common/log.h"
#include "common/process/heartbeat.h"
#include "common/process/thread_watch.h"
#include "common/process/threads.h"
#include "common/status.h"

namespace quire::scheduler {

using std::chrono::milliseconds;

Watchdog::Watchdog(double silence_seconds, int heartbeat_fd)
    : silence_(std::chrono::ceil<milliseconds>(
          std::chrono::duration<double>(silence_seconds))),
      heartbeat_fd_(heartbeat_fd),
      thread_(StartThreadWithoutSignals([this] { Watch(); })) {}

void Watchdog::Stop() {
  {
    const MutexLock lock(mutex_);
    closing_ = true;
  }
  changed_.NotifyOne();
  if (thread_.joinable()) thread_.join();
}

void Watchdog::AddListener(std::string name, std::function<bool()> alive) {
  const MutexLock lock(mutex_);
  listeners_.push_back({std::move(name), std::move(alive)});
}

void Watchdog::SetModelIdentity(std::string identity) {
  const MutexLock lock(mutex_);
  model_identity_ = std::move(identity);
  if (health_.ok()) SendHeartbeat(silence_ * 3 / 2);
}

absl::Status Watchdog::health() const {
  const MutexLock lock(mutex_);
  return health_;
}

void Watchdog::Watch() {
  const MutexLock lock(mutex_);
  while (!closing_) {
    const absl::Status before = std::exchange(health_, Check());
    if (health_.ok()) {
      if (!before.ok()) LogWarning("the scheduler is healthy again");
      SendHeartbeat(silence_ * 3 / 2);
    } else if (before.ok()) {
      LogError("the scheduler is unhealthy: {}", MessageOf(health_));
    }
    const auto next = CondVar::Clock::now() + kHeartbeatPeriod;
    while (!closing_ && changed_.WaitUntil(mutex_, next)) {
    }
  }
  SendHeartbeat(kMaxHeartbeatGap);
}

absl::Status Watchdog::Check() const {
  QUIRE_RETURN_IF_ERROR(WatchedThread::CheckAll({.silence = silence_}));
  for (const Listener& listener : listeners_) {
    if (listener.alive()) continue;
    return Unavailable("the {} port takes no connections", listener.name);
  }
  return absl::OkStatus();
}

void Watchdog::SendHeartbeat(milliseconds timeout) const {
  if (heartbeat_fd_ < 0) return;
  quire::SendHeartbeat(heartbeat_fd_,
                       {.timeout = timeout, .model = model_identity_});
}

}  // namespace quire::scheduler
