#include "scheduler/engine/outage.h"

#include "common/log.h"
#include "common/status.h"

namespace quire::scheduler {

void Outage::NoteLoss(Time now) {
  if (consecutive_losses_++ == 0) first_loss_ = now;
  deadline_ = SecondsAfter(
      consecutive_losses_ > kMaxConsecutiveLosses ? first_loss_ : now,
      timeout_seconds_);
}

void Outage::NoteReturn() {
  deadline_ = kNever;
  error_ = absl::OkStatus();
}

void Outage::Check(Time now) {
  if (now < deadline_) return;
  deadline_ = kNever;
  error_ = Unavailable(
      "the workers were lost, and not back at work in {} s (--outage-timeout)",
      timeout_seconds_);
  LogError("{}", MessageOf(error_));
}

}  // namespace quire::scheduler
