#include "common/grammar/watchdog.h"

#include <pthread.h>

#include <utility>

#include "common/grammar/llguidance.h"
#include "common/process/threads.h"

namespace quire::grammar {
namespace {

constexpr std::chrono::milliseconds kRound{20};
constexpr int kIdleRounds = 25;

std::chrono::nanoseconds Read(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return std::chrono::seconds(time.tv_sec) +
         std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

std::chrono::nanoseconds ThreadCpuTime() {
  return Read(CLOCK_THREAD_CPUTIME_ID);
}

Watchdog::Watch::Watch(Watchdog& watchdog, const LlgCancellationHandle* handle,
                       std::chrono::nanoseconds deadline)
    : watchdog_(watchdog), handle_(handle), deadline_(deadline) {
  pthread_getcpuclockid(pthread_self(), &clock_);
  MutexLock lock(watchdog_.mutex_);
  watchdog_.watches_.push_back(this);
  if (std::exchange(watchdog_.rounds_left_, kIdleRounds) == 0) {
    watchdog_.changed_.NotifyOne();
  }
}

Watchdog::Watch::~Watch() {
  MutexLock lock(watchdog_.mutex_);
  std::erase(watchdog_.watches_, this);
}

Watchdog::Watchdog() : thread_(StartThreadWithoutSignals([this] { Run(); })) {}

Watchdog::~Watchdog() {
  {
    MutexLock lock(mutex_);
    closed_ = true;
  }
  changed_.NotifyOne();
  thread_.join();
}

void Watchdog::Run() {
  MutexLock lock(mutex_);
  while (!closed_) {
    if (rounds_left_ == 0) {
      changed_.Wait(mutex_);
      continue;
    }
    if (watches_.empty()) --rounds_left_;
    for (const Watch* watch : watches_) {
      if (Read(watch->clock_) > watch->deadline_) llg_cancel(watch->handle_);
    }
    changed_.WaitUntil(mutex_, CondVar::Clock::now() + kRound);
  }
}

}  // namespace quire::grammar
