#ifndef QUIRE_SCHEDULER_ENGINE_RANK_CLAIMS_H_
#define QUIRE_SCHEDULER_ENGINE_RANK_CLAIMS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/worker_server.h"

namespace quire::scheduler {

// Logs why a worker cannot join, and tells it.
void RejectWorker(WorkerLink* link, const absl::Status& reason);

// The workers that ask for one rank. The worker that holds the rank keeps it
// only if it answers a probe in time. Not thread-safe.
class RankClaims {
 public:
  struct Claimant {
    std::shared_ptr<WorkerLink> link;
    uint64_t identity = 0;
  };

  RankClaims(int rank, double timeout_seconds)
      : rank_(rank), timeout_seconds_(timeout_seconds) {}

  void Add(Claimant claimant);
  void Withdraw(const std::shared_ptr<WorkerLink>& link);
  // For a vacant rank: removes the claimant that has waited longest.
  std::optional<Claimant> TakeFirst();

  // Probes the rank's holder, once for each claim that has not done so yet.
  void ProbeHolder(const std::shared_ptr<WorkerLink>& holder);
  void NoteAnswer();
  // Returns when the next probe times out.
  Time NextDeadline() const;
  // Returns whether a probe of `holder` has timed out with no answer.
  bool IsSilent(const std::shared_ptr<WorkerLink>& holder, Time now) const;
  // Rejects the claimants whose probes of `holder` have run their time. If the
  // holder is `leaving`, they wait for it to go instead.
  void RejectExpired(const std::shared_ptr<WorkerLink>& holder, bool leaving,
                     Time now);

  void CloseAll(const absl::Status& status);

 private:
  struct Claim {
    bool IsDue(const std::shared_ptr<WorkerLink>& holder, Time now) const {
      return probed == holder && deadline <= now;
    }

    Claimant claimant;
    // The holder that was probed for this claim. It must answer by `deadline`.
    std::shared_ptr<WorkerLink> probed;
    bool answered = false;
    Time deadline = kNever;
  };

  int rank_;
  double timeout_seconds_;
  std::vector<Claim> claims_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_RANK_CLAIMS_H_
