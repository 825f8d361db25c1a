#include "scheduler/service/lifecycle.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <utility>

#include "common/status.h"

namespace quire::scheduler {
namespace {

constexpr std::array kStopSignals = {SIGTERM, SIGINT};
// systemd signals every process of a service, and `quire serve` passes its own
// signal on: that is one request to stop, not two.
constexpr auto kDuplicateSignalWindow = std::chrono::seconds(1);

}  // namespace

void Lifecycle::ExitOnStopSignals() {
  for (const int signal : kStopSignals) {
    std::signal(signal, [](int) { _exit(0); });
  }
}

absl::Status Lifecycle::Open() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : kStopSignals) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  signals_ = FileDescriptor(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals_.valid()) return ErrnoError("signalfd");
  changed_ = FileDescriptor(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  return changed_.valid() ? absl::OkStatus() : ErrnoError("eventfd");
}

void Lifecycle::SetWorkersReady(bool ready) {
  const MutexLock lock(mutex_);
  workers_ready_ = ready;
  eventfd_write(changed_.get(), 1);
}

void Lifecycle::Fail(absl::Status failure) {
  const MutexLock lock(mutex_);
  failure_ = std::move(failure);
  eventfd_write(changed_.get(), 1);
}

Lifecycle::Phase Lifecycle::Wait(std::chrono::milliseconds timeout) {
  if (!main_thread_) main_thread_.emplace("main");
  main_thread_->Beat();
  std::array<pollfd, 2> sources = {
      {{signals_.get(), POLLIN, 0}, {changed_.get(), POLLIN, 0}}};
  poll(sources.data(), sources.size(), static_cast<int>(timeout.count()));
  eventfd_t count = 0;
  eventfd_read(changed_.get(), &count);
  ReadSignals();
  const MutexLock lock(mutex_);
  if (interrupted_ || !failure_.ok()) return Phase::kStopping;
  if (draining_since_) return Phase::kDraining;
  return workers_ready_ ? Phase::kServing : Phase::kWaiting;
}

absl::Status Lifecycle::failure() const {
  const MutexLock lock(mutex_);
  return failure_;
}

void Lifecycle::ReadSignals() {
  signalfd_siginfo info{};
  while (read(signals_.get(), &info, sizeof info) > 0) {
    const Clock::time_point now = Clock::now();
    if (!draining_since_) draining_since_ = now;
    if (info.ssi_signo == SIGINT ||
        now > *draining_since_ + kDuplicateSignalWindow) {
      interrupted_ = true;
    }
  }
}

}  // namespace quire::scheduler
