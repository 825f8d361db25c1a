#include "scheduler/api/caller.h"

#include <algorithm>

#include "common/error_details.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::scheduler {
namespace {

using Verdict = MemoryBudget::Verdict;

// A client that keeps up has less than this unsent after an ordinary step.
constexpr int64_t kDrainedBytes = int64_t{16} << 10;
constexpr int64_t kMaxUnsentBytes = int64_t{1} << 20;

// Sizes are products of what clients ask for. Sums of these cannot overflow.
int64_t Bounded(size_t bytes) {
  return static_cast<int64_t>(std::min(bytes, size_t{1} << 56));
}

}  // namespace

Caller::~Caller() { budget_.Force(account_, -unsent_); }

void Caller::Leave() {
  std::vector<std::function<void()>> dropped;
  const MutexLock lock(mutex_);
  has_left_ = true;
  dropped.swap(on_drained_);
}

void Caller::AddUnsent(size_t bytes) {
  const MutexLock lock(mutex_);
  unsent_ += Bounded(bytes);
  budget_.Force(account_, Bounded(bytes));
}

void Caller::RemoveUnsent(size_t bytes) {
  MutexLock lock(mutex_);
  unsent_ -= Bounded(bytes);
  budget_.Force(account_, -Bounded(bytes));
  if (unsent_ > kDrainedBytes) return;
  const auto waiting = std::exchange(on_drained_, {});
  lock.Unlock();
  for (const auto& resume : waiting) resume();
}

bool Caller::backed_up() const {
  const MutexLock lock(mutex_);
  if (unsent_ <= kDrainedBytes) return false;
  return unsent_ > kMaxUnsentBytes ||
         budget_.Check(account_, unsent_) != Verdict::kFits;
}

void Caller::OnDrained(std::function<void()> resume) {
  MutexLock lock(mutex_);
  if (has_left_) return;
  if (unsent_ > kDrainedBytes) return on_drained_.push_back(std::move(resume));
  lock.Unlock();
  resume();
}

MemoryLease& MemoryLease::operator=(MemoryLease&& other) noexcept {
  Force(0);
  caller_ = std::move(other.caller_);
  bytes_ = std::exchange(other.bytes_, 0);
  return *this;
}

absl::Status MemoryLease::Resize(size_t bytes, std::string_view what) {
  if (bytes <= bytes_) {
    Force(bytes);
    return absl::OkStatus();
  }
  const Verdict verdict =
      caller_->budget_.Take(caller_->account_, Bounded(bytes - bytes_));
  if (verdict == Verdict::kFits) bytes_ = bytes;
  return ToStatus(verdict, bytes, what);
}

absl::Status MemoryLease::Grow(size_t more_bytes, std::string_view what) {
  const size_t bytes = bytes_ + more_bytes;
  const Verdict verdict =
      caller_->budget_.Grow(caller_->account_, Bounded(more_bytes));
  if (verdict == Verdict::kFits) bytes_ = bytes;
  return ToStatus(verdict, bytes, what);
}

absl::Status MemoryLease::CheckFits(size_t bytes, std::string_view what) const {
  if (bytes <= bytes_) return absl::OkStatus();
  const Verdict verdict =
      caller_->budget_.Check(caller_->account_, Bounded(bytes - bytes_));
  return ToStatus(verdict == Verdict::kNever ? verdict : Verdict::kFits, bytes,
                  what);
}

void MemoryLease::Force(size_t bytes) {
  if (bytes == bytes_) return;
  caller_->budget_.Force(caller_->account_, Bounded(bytes) - Bounded(bytes_));
  bytes_ = bytes;
}

absl::Status MemoryLease::ToStatus(Verdict verdict, size_t bytes,
                                   std::string_view what) const {
  if (verdict == Verdict::kFits) return absl::OkStatus();
  if (verdict == Verdict::kNotNow) {
    return Overloaded(
        "there is no memory now for {}, which needs {}: other requests hold "
        "it (--client-memory); retry later",
        what, FormatBytes(Bounded(bytes)));
  }
  return WithReason(
      InvalidArgument("{} needs {} of memory, and all of a request may have "
                      "at most {} (--client-memory)",
                      what, FormatBytes(Bounded(bytes)),
                      FormatBytes(caller_->budget_.max_request_bytes())),
      reason::kRequestTooLarge);
}

}  // namespace quire::scheduler
