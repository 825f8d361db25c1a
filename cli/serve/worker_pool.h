// Keeps one host's ranks running. A worker whose heartbeat stops is frozen, and
// is killed. One that ends is replaced, with a delay that grows while that
// recurs, unless another try is pointless: its scheduler dismissed it, its rank
// has never served, or its replacements keep failing to start.

#ifndef QUIRE_CLI_SERVE_WORKER_POOL_H_
#define QUIRE_CLI_SERVE_WORKER_POOL_H_

#include <atomic>
#include <filesystem>
#include <memory>
#include <optional>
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

// It works only within its waits. The rules of Supervisor apply.
class WorkerPool {
 public:
  using Clock = Supervisor::Clock;

  // `supervisor` must outlive it, and `programs` is the folder of quire-worker.
  // `line` is for the first rank.
  static absl::StatusOr<std::unique_ptr<WorkerPool>> Start(
      Supervisor* supervisor, const std::filesystem::path& programs,
      WorkerCommandLine line, RankRange ranks);

  // As Supervisor::Wait, but a worker that will be replaced is no event.
  Supervisor::Event Wait(int fd = -1,
                         std::optional<Clock::time_point> deadline = {});

  // These replace no worker, and fail if one ends badly. Any that is left is
  // for Supervisor::Stop.
  // Passes SIGTERM on, and waits for the scheduler to release every worker, or
  // for another stop signal.
  absl::Status Drain();
  // Gives workers whose scheduler has shut down a moment to exit.
  absl::Status AwaitDismissed();

  // For probes, from any thread. No worker is frozen; every one has loaded.
  bool healthy() const { return healthy_; }
  bool ready() const { return ready_; }

 private:
  // When it is due, a rank passes to the next of these, and starts again from
  // kResting. A heartbeat takes kLate back to kRunning.
  enum class State { kResting, kRunning, kLate, kKilled, kGone };

  struct Rank {
    ChildSpec spec;
    State state = State::kResting;
    Clock::time_point due;
    Clock::time_point started;
    WorkerStage stage = WorkerStage::kStarting;  // Of its latest process.
    bool has_served = false;                     // In any process.
    int failed_starts = 0;                       // In a row.
    Clock::duration next_delay{0};
  };

  WorkerPool(Supervisor* supervisor, int first_rank)
      : supervisor_(*supervisor), first_rank_(first_rank) {}

  absl::Status Spawn(Rank* rank);
  void ApplyHeartbeats();
  void Advance(Rank* rank);
  // Returns whether the child was a worker, and will be replaced.
  bool PlanReplacement(const ChildExit& exit);
  void UpdateProbes();
  absl::Status AwaitExits(std::optional<Clock::time_point> deadline);

  Supervisor& supervisor_;
  const int first_rank_;
  std::vector<Rank> ranks_;
  FileDescriptor heartbeat_read_end_;
  FileDescriptor heartbeat_write_end_;
  bool stopping_ = false;
  std::atomic<bool> healthy_ = true;
  std::atomic<bool> ready_ = false;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_WORKER_POOL_H_
