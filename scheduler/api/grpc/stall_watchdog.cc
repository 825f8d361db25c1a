#include "scheduler/api/grpc/stall_watchdog.h"

#include <utility>

#include "common/log.h"

namespace quire::scheduler {

StallWatchdog::Watch::Watch(StallWatchdog& watchdog,
                            std::function<void()> cut_off)
    : watchdog_(watchdog), cut_off_(std::move(cut_off)) {
  const MutexLock lock(watchdog_.mutex_);
  watchdog_.watches_.insert(this);
  if (std::exchange(watchdog_.asleep_, false)) watchdog_.changed_.NotifyOne();
}

StallWatchdog::Watch::~Watch() {
  const MutexLock lock(watchdog_.mutex_);
  watchdog_.watches_.erase(this);
}

StallWatchdog::StallWatchdog(Clock::duration timeout)
    : timeout_(timeout), thread_([this] { Run(); }) {}

StallWatchdog::~StallWatchdog() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.NotifyOne();
  thread_.join();
}

void StallWatchdog::Run() {
  const MutexLock lock(mutex_);
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    for (Watch* watch : watches_) {
      if (watch->deadline_.load() > now) continue;
      watch->WriteEnded();
      watch->cut_off_();
      LogWarning("cut off a gRPC client that stopped reading");
    }
    asleep_ = watches_.empty();
    while (asleep_ && !stopping_) changed_.Wait(mutex_);
    const Clock::time_point next_check = Clock::now() + timeout_ / 10;
    while (!stopping_ && changed_.WaitUntil(mutex_, next_check)) {
    }
  }
}

}  // namespace quire::scheduler
