#include "scheduler/api/grpc/stall_watchdog.h"

#include <utility>

namespace quire::scheduler {

StallWatchdog::Watch::Watch(StallWatchdog& watchdog,
                            std::function<void()> cut_off)
    : watchdog_(watchdog), cut_off_(std::move(cut_off)) {
  const std::lock_guard lock(watchdog_.mutex_);
  watchdog_.watches_.insert(this);
  if (std::exchange(watchdog_.asleep_, false)) watchdog_.changed_.notify_one();
}

StallWatchdog::Watch::~Watch() {
  const std::lock_guard lock(watchdog_.mutex_);
  watchdog_.watches_.erase(this);
}

StallWatchdog::StallWatchdog(Clock::duration patience)
    : patience_(patience), thread_([this] { Run(); }) {}

StallWatchdog::~StallWatchdog() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void StallWatchdog::Run() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const Clock::time_point now = Clock::now();
    for (Watch* watch : watches_) {
      if (watch->deadline_.load() <= now) watch->cut_off_();
    }
    asleep_ = watches_.empty();
    changed_.wait(lock, [this] { return stopping_ || !asleep_; });
    changed_.wait_for(lock, patience_ / 10, [this] { return stopping_; });
  }
}

}  // namespace quire::scheduler
