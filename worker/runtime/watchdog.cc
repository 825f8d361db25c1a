#include "worker/runtime/watchdog.h"

#include <algorithm>
#include <utility>

#include "common/log.h"

namespace quire::worker {
namespace {

// The scheduler times steps too. It goes first, since its error says more.
constexpr std::chrono::seconds kSchedulersHeadStart(1);
// How long a rank whose step is not yet overdue has to leave an ended epoch.
constexpr std::chrono::seconds kExitTimeout(30);

}  // namespace

Watchdog::Watchdog(int rank, int heartbeat_fd, std::function<void()> give_up)
    : rank_(rank),
      heartbeat_fd_(heartbeat_fd),
      give_up_(std::move(give_up)),
      thread_([this] { Watch(); }) {}

Watchdog::~Watchdog() {
  {
    const MutexLock lock(mutex_);
    closing_ = true;
  }
  changed_.NotifyOne();
  thread_.join();
}

void Watchdog::SetTimeouts(double step_seconds, double silence_seconds) {
  const MutexLock lock(mutex_);
  if (step_seconds > 0) step_timeout_ = Seconds(step_seconds);
  if (silence_seconds > 0) silence_ = Seconds(silence_seconds);
  changed_.NotifyOne();
}

void Watchdog::Reach(WorkerStage stage) {
  const MutexLock lock(mutex_);
  stage_ = std::max(stage_, stage);
  serving_ = stage == WorkerStage::kServing;
  // Sent at once, so that the supervisor knows the stage whenever the process
  // ends.
  SendHeartbeat(silence_ * 1.5);
}

void Watchdog::EnterEpoch(std::shared_ptr<StreamControl> stream) {
  const MutexLock lock(mutex_);
  stream_ = std::move(stream);
}

void Watchdog::ExitEpoch() {
  const MutexLock lock(mutex_);
  step_began_ = kNever;
  stream_.reset();
  stream_ended_.reset();
  serving_ = false;
}

bool Watchdog::Leave() {
  MutexLock lock(mutex_);
  leaving_ = true;
  if (!serving_) return false;
  const std::shared_ptr<StreamControl> stream = stream_;
  lock.Unlock();  // A write may block.
  stream->AskToLeave();
  return true;
}

bool Watchdog::leaving() const {
  const MutexLock lock(mutex_);
  return leaving_;
}

bool Watchdog::healthy() const {
  const MutexLock lock(mutex_);
  return Overdue() <= Seconds::zero();
}

bool Watchdog::ready() const {
  const MutexLock lock(mutex_);
  return stage_ >= WorkerStage::kLoaded && !leaving_ &&
         Overdue() <= Seconds::zero();
}

void Watchdog::Watch() {
  const MutexLock lock(mutex_);
  while (!closing_) {
    SendHeartbeat(silence_ * 1.5);
    if (stream_ != nullptr) CheckEpoch();
    changed_.WaitUntil(
        mutex_,
        Clock::now() + std::chrono::ceil<Clock::duration>(silence_ / 2));
  }
  SendHeartbeat(kMaxHeartbeatGap);
}

void Watchdog::CheckEpoch() {
  const Seconds overdue = Overdue();
  if (!stream_->HasEnded()) {
    // A scheduler that is out of reach cannot end the epoch.
    if (overdue > kSchedulersHeadStart) stream_->Cut();
    return;
  }
  if (!stream_ended_) stream_ended_ = Clock::now();
  const Seconds timeout = overdue > Seconds::zero() ? silence_ : kExitTimeout;
  if (Clock::now() - *stream_ended_ < timeout) return;
  LogError(
      "this rank is stuck: its epoch ended over {} s ago, and it has not come "
      "back (--step-timeout {})",
      timeout.count(), step_timeout_.count());
  give_up_();
}

Watchdog::Seconds Watchdog::Overdue() const {
  const Clock::time_point began = step_began_;
  if (began == kNever) return Seconds::zero();
  return Clock::now() - began - step_timeout_;
}

void Watchdog::SendHeartbeat(Seconds timeout) const {
  if (heartbeat_fd_ < 0) return;
  quire::SendHeartbeat(
      heartbeat_fd_,
      {rank_, stage_, std::chrono::ceil<std::chrono::milliseconds>(timeout)});
}

}  // namespace quire::worker
