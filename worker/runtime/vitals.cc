#include "worker/runtime/vitals.h"

#include <algorithm>
#include <utility>

#include "common/log.h"

namespace quire::worker {
namespace {

// The scheduler times steps too, and knows better what to say.
constexpr std::chrono::seconds kSchedulersHeadStart(1);
// To leave an epoch that has ended, for a rank whose step is not yet overdue.
constexpr std::chrono::seconds kExitPatience(30);

}  // namespace

Vitals::Vitals(int rank, int pulse_fd, std::function<void()> give_up)
    : rank_(rank),
      pulse_fd_(pulse_fd),
      give_up_(std::move(give_up)),
      thread_([this] { Watch(); }) {}

Vitals::~Vitals() {
  {
    const MutexLock lock(mutex_);
    closing_ = true;
  }
  changed_.NotifyOne();
  thread_.join();
}

void Vitals::SetTimeouts(double step_seconds, double silence_seconds) {
  const MutexLock lock(mutex_);
  if (step_seconds > 0) step_timeout_ = Seconds(step_seconds);
  if (silence_seconds > 0) silence_ = Seconds(silence_seconds);
  changed_.NotifyOne();
}

void Vitals::Reach(WorkerStage stage) {
  const MutexLock lock(mutex_);
  stage_ = std::max(stage_, stage);
  serving_ = stage == WorkerStage::kServing;
  // At once, so that the supervisor knows it whenever the process ends.
  SendPulse(silence_ * 1.5);
}

void Vitals::EnterEpoch(std::shared_ptr<Lifeline> lifeline) {
  const MutexLock lock(mutex_);
  lifeline_ = std::move(lifeline);
}

void Vitals::ExitEpoch() {
  const MutexLock lock(mutex_);
  step_began_ = kNever;
  lifeline_.reset();
  lifeline_ended_.reset();
  serving_ = false;
}

bool Vitals::Leave() {
  MutexLock lock(mutex_);
  leaving_ = true;
  if (!serving_) return false;
  const std::shared_ptr<Lifeline> lifeline = lifeline_;
  lock.Unlock();  // A write may block.
  lifeline->AskToLeave();
  return true;
}

bool Vitals::leaving() const {
  const MutexLock lock(mutex_);
  return leaving_;
}

bool Vitals::healthy() const {
  const MutexLock lock(mutex_);
  return Overdue() <= Seconds::zero();
}

bool Vitals::ready() const {
  const MutexLock lock(mutex_);
  return stage_ >= WorkerStage::kLoaded && !leaving_ &&
         Overdue() <= Seconds::zero();
}

void Vitals::Watch() {
  const MutexLock lock(mutex_);
  while (!closing_) {
    SendPulse(silence_ * 1.5);
    if (lifeline_ != nullptr) CheckEpoch();
    changed_.WaitUntil(
        mutex_,
        Clock::now() + std::chrono::ceil<Clock::duration>(silence_ / 2));
  }
  SendPulse(kMaxHeartbeatGap);
}

void Vitals::CheckEpoch() {
  const Seconds overdue = Overdue();
  if (!lifeline_->HasEnded()) {
    // A scheduler that is out of reach cannot end the epoch.
    if (overdue > kSchedulersHeadStart) lifeline_->Cut();
    return;
  }
  if (!lifeline_ended_) lifeline_ended_ = Clock::now();
  const Seconds patience = overdue > Seconds::zero() ? silence_ : kExitPatience;
  if (Clock::now() - *lifeline_ended_ < patience) return;
  LogError(
      "this rank is stuck: its epoch ended over {} s ago, and it has not come "
      "back (--step-timeout {})",
      patience.count(), step_timeout_.count());
  give_up_();
}

Vitals::Seconds Vitals::Overdue() const {
  const Clock::time_point began = step_began_;
  if (began == kNever) return Seconds::zero();
  return Clock::now() - began - step_timeout_;
}

void Vitals::SendPulse(Seconds patience) const {
  if (pulse_fd_ < 0) return;
  SendHeartbeat(
      pulse_fd_,
      {rank_, stage_, std::chrono::ceil<std::chrono::milliseconds>(patience)});
}

}  // namespace quire::worker
