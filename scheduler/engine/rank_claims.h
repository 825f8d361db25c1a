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
void TurnAway(WorkerLink* link, const absl::Status& reason);

// The workers that wait for one rank. Whoever is seated there keeps the rank
// only by answering a probe in time. Not thread-safe.
class RankClaims {
 public:
  struct Claimant {
    std::shared_ptr<WorkerLink> link;
    uint64_t identity = 0;
  };

  RankClaims(int rank, double patience_seconds)
      : rank_(rank), patience_seconds_(patience_seconds) {}

  void Add(Claimant claimant);
  void Withdraw(const std::shared_ptr<WorkerLink>& link);
  // For a vacant rank: removes the one that has waited longest.
  std::optional<Claimant> TakeFirst();

  // Probes the seated worker, for each claim that has yet to.
  void Challenge(const std::shared_ptr<WorkerLink>& seated);
  void NoteAnswer();
  // When a challenge next runs out.
  Time NextDeadline() const;
  // Whether `seated` has let one run out with no answer.
  bool IsSilent(const std::shared_ptr<WorkerLink>& seated, Time now) const;
  // Ends the challenges to `seated` that have run out. Their claimants are
  // turned away, unless it is `leaving`: then they wait for it to go.
  void Uphold(const std::shared_ptr<WorkerLink>& seated, bool leaving,
              Time now);

  void Dismiss(const absl::Status& status);

 private:
  struct Claim {
    bool IsDue(const std::shared_ptr<WorkerLink>& seated, Time now) const {
      return rival == seated && deadline <= now;
    }

    Claimant claimant;
    // The seated stream that was probed on its behalf, and has until
    // `deadline`.
    std::shared_ptr<WorkerLink> rival;
    bool rival_answered = false;
    Time deadline = kNever;
  };

  int rank_;
  double patience_seconds_;
  std::vector<Claim> claims_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_RANK_CLAIMS_H_
