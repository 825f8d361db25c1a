// The scheduler's side of worker.proto: assigns ranks, sizes the pool, relays
// the rendezvous, sends plans, and ends the epoch when anything goes wrong.

#ifndef QUIRE_SCHEDULER_ENGINE_WORKER_GROUP_H_
#define QUIRE_SCHEDULER_ENGINE_WORKER_GROUP_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/step/plan.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/engine.h"
#include "scheduler/engine/pool_size.h"
#include "scheduler/engine/rank_claims.h"
#include "scheduler/engine/worker_server.h"

namespace quire::scheduler {

// Not thread-safe: it belongs to the engine thread.
class WorkerGroup {
 public:
  // Called from within Handle and CheckDeadlines.
  class Observer {
   public:
    virtual ~Observer() = default;

    // Every rank is ready for plans. `limits` is the same in every epoch.
    virtual void OnServing(uint64_t epoch, const StepLimits& limits) = 0;
    // A rank had this many more KV elements beyond its cache's range.
    virtual void OnSaturatedKv(uint64_t count) = 0;
    // A choice whose mask was late may start again.
    virtual void OnMaskReady(const ConstrainedChoice& ready) = 0;
    // An epoch that was serving has ended.
    virtual void OnEpochEnded() = 0;
    // These workers and flags can never serve.
    virtual void OnFatalError(const absl::Status& error) = 0;
  };

  // Both arguments must outlive it.
  WorkerGroup(const EngineOptions* options, Observer* observer);

  // Acts on a worker's message. If that is a step's result, returns it.
  std::optional<StepResult> Handle(const WorkerEvent& event);
  // Ends the epoch, because the result that Handle returned makes no sense.
  void RejectResult(const absl::Status& reason);

  // Rank 0 gets it in every epoch, before any later plan.
  void SetGrammarVocabulary(const GrammarVocabulary& vocabulary);

  // Only while serving.
  void Submit(const StepPlan& plan);

  // Says whether every request has ended. Only then may a leaving worker go.
  void SetIdle(bool idle);

  // When CheckDeadlines next has something to do.
  Time NextDeadline() const;
  void CheckDeadlines();

  // Closes every stream for good, with a status as worker.proto describes.
  void CloseAll(const absl::Status& status);

  bool serving() const { return phase_ == Phase::kServing; }
  // A hash of the weights and of the scheduler's files. Only while serving.
  std::string model_identity() const;
  const std::string& collective() const { return collective_; }
  std::string number_types() const {
    return served_ ? served_->number_types() : "";
  }
  const std::vector<RankStatus>& ranks() const { return ranks_; }

 private:
  enum class Phase { kGathering, kConnecting, kServing };

  // A rank's current stream, and how far it has come.
  struct Member {
    std::shared_ptr<WorkerLink> link;
    uint64_t identity = 0;
    std::optional<RankReport> report;
    std::optional<std::string> offer;
    bool ready = false;
    bool leaving = false;
  };

  std::optional<StepResult> TakeResult(const worker_protocol::Result& wire);
  void HandleNonMember(const WorkerEvent& event);
  void AssignRanks();
  void LogMissingRanks(int joined) const;
  void ResolveClaims(Time now);

  // If one of these returns an error, the rank counts as lost.
  absl::Status HandleMember(int rank,
                            const worker_protocol::WorkerMessage& message);
  absl::Status OnLoaded(int rank, const worker_protocol::Loaded& loaded);
  absl::Status OnLeaving(int rank);
  absl::Status CheckWeights(const std::string& hash) const;

  Time ReleaseTime() const;
  void OnOffer(int rank, const std::string& offer);
  void OnReady(int rank, const std::string& collective);
  void StartEpoch();
  void Lose(int rank, const absl::Status& reason);
  void EndEpoch(const absl::Status& reason);
  void RemoveMember(int rank, const absl::Status& status);
  void Broadcast(worker_protocol::SchedulerMessage message, int first_rank = 0);

  const EngineOptions& options_;
  Observer& observer_;
  // These three are by rank.
  std::vector<Member> members_;
  std::vector<RankStatus> ranks_;
  std::vector<RankClaims> claims_;

  Phase phase_ = Phase::kGathering;
  uint64_t epoch_ = 0;
  int steps_in_flight_ = 0;
  Time deadline_ = kNever;  // For connecting, or for the oldest step.
  Time idle_since_ = kNever;
  Time leaving_since_ = kNever;  // When this epoch's first rank asked to leave.
  std::string collective_;
  StepLimits limits_;
  WorkerLink::Message vocabulary_;
  // Rank 0's report when the group first served. Later workers must fit it and
  // `limits_`.
  std::optional<RankReport> served_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_WORKER_GROUP_H_
