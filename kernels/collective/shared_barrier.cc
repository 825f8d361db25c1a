#include "kernels/collective/shared_barrier.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <climits>

namespace quire::kernels {
namespace {

using Clock = std::chrono::steady_clock;

constexpr uint32_t kBroken = 1;
constexpr uint32_t kArrival = 2;

constexpr std::chrono::microseconds kSpinTime(3);
// Long enough for a rank with fewer heads to wait out another's prefill without
// sleeping: a core that sleeps wakes slowly, and with cold caches.
constexpr std::chrono::milliseconds kYieldTime(20);
// A yield that takes this long lost a time slice to a busy thread. A sleeper
// would have been woken sooner, so the next waits skip yielding, with
// exponential back-off.
constexpr std::chrono::microseconds kLostSlice(1000);
constexpr int kMinBackoff = 8;
constexpr int kMaxBackoff = 256;

// std::atomic's own wait and notify do not reach other processes.
void Futex(std::atomic<uint32_t>& word, int operation, uint32_t value) {
  static_assert(sizeof(word) == sizeof(uint32_t));
  syscall(SYS_futex, &word, operation, value, nullptr, nullptr, 0);
}

}  // namespace

bool SharedBarrier::ArriveAndWait() {
  goal_ += kArrival * num_ranks_;
  if (IsComplete(state_->word += kArrival)) {
    WakeSleepers();
    return true;
  }
  if (!Spin() && !Yield()) Sleep();
  return IsComplete(state_->word);
}

void SharedBarrier::Break() {
  state_->word |= kBroken;
  WakeSleepers();
}

bool SharedBarrier::IsComplete(uint32_t word) const {
  return static_cast<int32_t>(word - goal_) >= 0;  // Both wrap around.
}

bool SharedBarrier::IsOver(uint32_t word) const {
  return IsComplete(word) || (word & kBroken) != 0;
}

bool SharedBarrier::Spin() const {
  // Reading the clock also spaces out the reads of the shared word.
  const Clock::time_point end = Clock::now() + kSpinTime;
  while (!IsOver(state_->word)) {
    if (Clock::now() >= end) return false;
  }
  return true;
}

bool SharedBarrier::Yield() {
  if (waits_without_yielding_ > 0) {
    --waits_without_yielding_;
    return false;
  }
  Clock::time_point now = Clock::now();
  const Clock::time_point end = now + kYieldTime;
  while (!IsOver(state_->word)) {
    if (now >= end) return false;
    const Clock::time_point before = now;
    sched_yield();
    now = Clock::now();
    if (now - before > kLostSlice) {
      backoff_ = std::min(2 * backoff_ + kMinBackoff, kMaxBackoff);
      waits_without_yielding_ = backoff_;
      return false;
    }
  }
  backoff_ = std::max(backoff_ - 1, 0);
  return true;
}

void SharedBarrier::Sleep() {
  ++state_->sleepers;
  for (uint32_t word = state_->word; !IsOver(word); word = state_->word) {
    Futex(state_->word, FUTEX_WAIT, word);
  }
  --state_->sleepers;
}

void SharedBarrier::WakeSleepers() {
  if (state_->sleepers > 0) Futex(state_->word, FUTEX_WAKE, INT_MAX);
}

}  // namespace quire::kernels
