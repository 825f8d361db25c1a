// Decides what each step computes, and turns results into output. It has no
// thread, clock or socket: the same calls always give the same plans.
//
// Workers run plans in order. So a slot or block given up while steps are in
// flight can go into the very next plan, and all that is left to do is to drop
// the results of the slot's old generation.

#ifndef QUIRE_SCHEDULER_CORE_SCHEDULER_H_
#define QUIRE_SCHEDULER_CORE_SCHEDULER_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/status.h"
#include "common/step/plan.h"
#include "scheduler/core/block_tables.h"
#include "scheduler/core/config.h"
#include "scheduler/core/crash_blame.h"
#include "scheduler/core/policy.h"
#include "scheduler/core/request.h"
#include "scheduler/core/sequence.h"
#include "scheduler/core/sequence_queues.h"
#include "scheduler/core/sessions.h"
#include "scheduler/core/stats.h"
#include "scheduler/core/tenants.h"

namespace quire::scheduler {

// Not thread-safe.
class Scheduler {
 public:
  Scheduler(const SchedulerConfig& config, std::unique_ptr<Policy> policy);

  // Sets the time, in seconds from any fixed moment, and lets sessions
  // expire. Time stands still between calls.
  void SetTime(double now);
  // When the next session expires, if there is one.
  std::optional<double> NextExpiry() const { return sessions_.NextExpiry(); }
  // Unpins a session's blocks. Returns whether there was such a session.
  bool ReleaseSession(const std::string& session_id, TenantId tenant);

  // Queues the choices of a request that has passed CheckRequest.
  void Add(TokenRequest request);

  // These ignore a request or choice that is unknown or has ended.
  void Cancel(RequestId request);
  void Stop(RequestId request, int32_t choice);
  void FailAll(const absl::Status& error);
  // Fails a request unless one of its choices has ever had a slot. Returns
  // whether it did.
  bool Fail(RequestId request, const absl::Status& error);
  // A paused request is in no new plan. It keeps its slots and blocks only
  // while nobody else needs them.
  void SetPaused(RequestId request, bool paused);
  // A request is also paused from a result with a late mask until this call. It
  // ignores a choice that awaits no mask.
  void NoteMaskReady(const ConstrainedChoice& ready);

  // Steps are planned only within an epoch. Its end forgets the steps in flight
  // and requeues the running sequences. All KV is lost, cached and pinned
  // too. A request that keeps being in flight at such an end, even alone,
  // fails.
  void StartEpoch(uint64_t epoch);
  void EndEpoch();

  // Returns the next step, unless enough are in flight or nothing can advance.
  std::optional<StepPlan> Plan();

  // Takes the result of the oldest step in flight, or drops one of an epoch
  // that has ended. A malformed result is an error and changes nothing; the
  // caller must then end the epoch.
  absl::Status Commit(StepResult result);

  // Returns the output since the last call.
  std::vector<ChoiceOutput> TakeOutputs();

  // Whether every sequence has ended.
  bool idle() const { return requests_.empty(); }
  SchedulerStats stats() const;
  // Returns an error if a block is not in the state that its holders imply.
  // Takes time in proportion to the pool.
  absl::Status Audit() const { return blocks_.Audit(sessions_.AllPins()); }

 private:
  struct Request {
    RequestState state;
    std::vector<std::optional<Sequence>> choices;  // Empty once ended.
    int32_t num_unfinished = 0;
    std::optional<Sessions::Ticket> session;
    bool paused_by_submitter = false;
    std::set<int32_t> late_choices;  // Those that await a mask.
  };

  // What a slot's result is checked against.
  struct PlannedChunk {
    Chunk chunk;
    uint32_t generation = 0;
    RequestId request = 0;
  };

  struct StepInFlight {
    std::vector<PlannedChunk> chunks;
    // No request was waiting, or all were paused, so idle time before this step
    // is not a stall.
    bool after_idle = false;
  };

  Sequence* SequenceOf(const PlannedChunk& planned) const {
    return queues_.SequenceIn(planned.chunk.slot, planned.generation);
  }
  void BlameRequestsInFlight();
  void UpdatePause(Request* request);
  void AddConstraints(StepPlan* plan);

  absl::Status Check(const StepResult& result);
  void CommitSlot(const Chunk& chunk, Sequence* sequence, SlotResult* result);
  ChoiceOutput* NewOutput(const Sequence& sequence);

  // Ends a sequence, however it ends, and destroys `sequence`.
  void Finish(Sequence* sequence, Ending ending, ChoiceOutput* output);
  void LeaveSession(const Sessions::Ticket& ticket, const Sequence& sequence,
                    Ending ending);
  void FinishRequest(Request* request, Ending ending,
                     const absl::Status& error);

  const SchedulerConfig config_;
  Tenants tenants_;
  BlockTables blocks_;
  Sessions sessions_;
  SequenceQueues queues_;
  CrashBlame blame_;
  std::unordered_map<RequestId, Request> requests_;
  double now_ = 0;
  uint64_t next_arrival_ = 0;

  bool in_epoch_ = false;
  uint64_t epoch_ = 0;
  uint64_t next_step_ = 0;
  bool was_idle_ = true;
  std::deque<StepInFlight> in_flight_;
  std::vector<ConstraintId> ended_constraints_;  // For the next plan.
  // Scratch for Check: by slot, the chunk that no result has matched yet; and
  // for each of the result's slots, the chunk that it matched.
  std::vector<const PlannedChunk*> unanswered_;
  std::vector<const PlannedChunk*> answered_;

  std::vector<ChoiceOutput> outputs_;
  Totals totals_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SCHEDULER_H_
