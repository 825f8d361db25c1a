#ifndef QUIRE_SCHEDULER_ENGINE_OUTAGE_H_
#define QUIRE_SCHEDULER_ENGINE_OUTAGE_H_

#include "absl/status/status.h"
#include "scheduler/engine/clock.h"

namespace quire::scheduler {

// Decides when requests stop waiting for lost workers: when they have stayed
// away for the timeout, or have come back only to crash for that long.
class Outage {
 public:
  // The core needs four crashes to find a sequence that causes them, and two
  // for each further one. Until this many losses, each return of the workers
  // restarts the timeout.
  static constexpr int kMaxConsecutiveLosses = 8;

  explicit Outage(double timeout_seconds) : timeout_seconds_(timeout_seconds) {}

  void NoteLoss(Time now);
  void NoteReturn();
  // The workers made a token, or have nothing to do.
  void NoteProgress() { consecutive_losses_ = 0; }

  // When Check next has something to do.
  Time deadline() const { return deadline_; }
  void Check(Time now);

  // The error that requests get between the deadline and the workers' return.
  // OK at other times.
  const absl::Status& error() const { return error_; }

 private:
  const double timeout_seconds_;
  int consecutive_losses_ = 0;
  Time first_loss_;  // Of the consecutive losses.
  Time deadline_ = kNever;
  absl::Status error_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_OUTAGE_H_
