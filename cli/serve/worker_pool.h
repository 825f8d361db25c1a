// Keeps one host's ranks running. A worker whose heartbeat stops is frozen, and
// is killed. A worker that exits is restarted with exponential backoff, unless
// another try is pointless: its scheduler dismissed it, its rank has never
// served, or its replacements keep failing to start.

#ifndef QUIRE_CLI_SERVE_WORKER_POOL_H_
#define QUIRE_CLI_SERVE_WORKER_POOL_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/serve/supervisor.h"
#include "common/files.h"
#include "common/flags/service_flags.h"
#include "common/process/heartbeat.h"

namespace quire::cli {

struct RankRange {
  int first = 0;
  int last = 0;
};

// The pool has no thread: it acts only while one of its methods waits.
// Supervisor's rules about threads and signals apply.
class WorkerPool {
 public:
  using Clock = Supervisor::Clock;

  // `supervisor` must outlive the pool, and `programs` is the folder of
  // quire-worker. `line` is the first rank's command line. `secret`, if given,
  // is what the workers show their scheduler.
  static absl::StatusOr<std::unique_ptr<WorkerPool>> Start(
      Supervisor* supervisor, const std::filesystem::path& programs,
      WorkerCommandLine line, RankRange ranks, std::string secret = "");

  // As Supervisor::Wait, but does not report the exit of a worker that will be
  // replaced.
  Supervisor::Event Wait(int fd = -1,
                         std::optional<Clock::time_point> deadline = {});

  // Drain and AwaitDismissed replace no worker, and fail if one exits with an
  // error. The caller stops any remaining workers with Supervisor::Stop.

  // Passes SIGTERM on, and waits for the scheduler to release every worker, or
  // for another stop signal.
  absl::Status Drain();
  // Gives workers whose scheduler has shut down a moment to exit.
  absl::Status AwaitDismissed();

  // Answers for probes, safe to call from any thread. Healthy means that no
  // worker is frozen, and ready that every worker has also loaded its weights.
  bool healthy() const { return healthy_; }
  bool ready() const { return ready_; }

 private:
  // A rank goes from kBackingOff to kRunning, and to kKilled if its heartbeats
  // stop. When the process exits, the rank goes to kBackingOff, or to kGone if
  // it will not be replaced.
  enum class State { kBackingOff, kRunning, kKilled, kGone };

  struct Rank {
    ChildSpec spec;
    State state = State::kBackingOff;
    Clock::time_point deadline;  // Of the next start, or the next check.
    Clock::duration patience{
        0};  // What is left of its last heartbeat's timeout.
    Clock::time_point started;
    WorkerStage stage = WorkerStage::kStarting;  // Of the latest process.
    bool has_served = false;  // True if any of its processes did.
    int failed_starts = 0;    // Since the rank last served.
    Clock::duration next_backoff{0};
  };

  WorkerPool(Supervisor* supervisor, int first_rank)
      : supervisor_(*supervisor), first_rank_(first_rank) {}

  absl::Status Spawn(Rank* rank);
  void ApplyHeartbeats();
  void OnDeadline(Rank* rank);
  // Returns whether the child was a worker, and will be replaced.
  bool PlanReplacement(const ChildExit& exit);
  void UpdateProbes();
  absl::Status AwaitExits(std::optional<Clock::time_point> deadline);

  Supervisor& supervisor_;
  const int first_rank_;
  std::vector<Rank> ranks_;
  Pipe heartbeats_;
  bool stopping_ = false;
  std::atomic<bool> healthy_ = true;
  std::atomic<bool> ready_ = false;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_WORKER_POOL_H_
