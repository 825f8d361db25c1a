#include "cli/serve/worker_pool.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iterator>
#include <utility>

#include "common/crypto/secret.h"
#include "common/log.h"
#include "common/status.h"

namespace quire::cli {
namespace {

using Kind = Supervisor::Event::Kind;
using std::chrono::milliseconds;
using std::chrono::seconds;

constexpr char kWorker[] = "quire-worker";
constexpr auto kNever = WorkerPool::Clock::time_point::max();

// The first restart is immediate, and an uptime this long resets the backoff.
constexpr seconds kStableUptime(10);
constexpr milliseconds kMinBackoff(100);
// Requests are waiting for a rank that was serving, so its backoff has a lower
// limit.
constexpr seconds kMaxBackoffAfterServing(1);
constexpr seconds kMaxBackoff(10);
// A failed start is retried because, for example, a dead process's GPU memory
// may take a moment to be freed.
constexpr int kMaxFailedStarts = 4;
constexpr seconds kDismissalGrace(2);

}  // namespace

absl::StatusOr<std::unique_ptr<WorkerPool>> WorkerPool::Start(
    Supervisor* supervisor, const std::filesystem::path& programs,
    WorkerCommandLine line, RankRange ranks, std::string secret) {
  std::unique_ptr<WorkerPool> pool(new WorkerPool(supervisor, ranks.first));
  QUIRE_ASSIGN_OR_RETURN(pool->heartbeats_, MakePipe(O_NONBLOCK));
  line.heartbeat_fd = pool->heartbeats_.write_end.get();

  ChildSpec spec{.program = programs / kWorker,
                 .inherited_fds = {line.heartbeat_fd}};
  // Read the secret for all workers, since its file may be a pipe that can be
  // read only once.
  if (!line.link.secret_file.empty()) {
    QUIRE_ASSIGN_OR_RETURN(secret, ReadWorkerSecret(line.link.secret_file));
    line.link.secret_file.clear();
  }
  if (!secret.empty()) spec.variables[kWorkerSecretVariable] = secret;
  line.local_ranks = ranks.last - ranks.first + 1;
  for (line.rank = ranks.first; line.rank <= ranks.last; ++line.rank) {
    spec.name = fmt::format("{} (rank {})", kWorker, line.rank);
    spec.arguments = ToArguments(line);
    QUIRE_RETURN_IF_ERROR(pool->Spawn(&pool->ranks_.emplace_back(Rank{spec})));
    ++line.worker.cuda_device;
  }
  return pool;
}

Supervisor::Event WorkerPool::Wait(int fd,
                                   std::optional<Clock::time_point> deadline) {
  while (true) {
    Clock::time_point next = deadline.value_or(kNever);
    for (const Rank& rank : ranks_) next = std::min(next, rank.deadline);
    UpdateProbes();
    Supervisor::Event event =
        supervisor_.WaitForEither(fd, heartbeats_.read_end.get(), next);
    // Heartbeats come first, since they give the final stage of a worker that
    // has exited.
    ApplyHeartbeats();
    if (event.kind == Kind::kStopSignal) return event;
    if (event.kind == Kind::kReadable && event.fd == fd) return event;
    if (event.kind == Kind::kChildEnded && !PlanReplacement(event.exit)) {
      return event;
    }
    const Clock::time_point now = Clock::now();
    if (deadline && *deadline <= now) return {Kind::kTimeout};
    for (Rank& rank : ranks_) {
      if (rank.deadline <= now) OnDeadline(&rank);
    }
  }
}

absl::Status WorkerPool::Drain() {
  for (const Rank& rank : ranks_) supervisor_.Signal(rank.spec.name, SIGTERM);
  return AwaitExits(std::nullopt);
}

absl::Status WorkerPool::AwaitDismissed() {
  return AwaitExits(Clock::now() + kDismissalGrace);
}

absl::Status WorkerPool::AwaitExits(std::optional<Clock::time_point> deadline) {
  const Clock::time_point began = Clock::now();
  stopping_ = true;
  absl::Status status;
  while (supervisor_.has_children()) {
    const Supervisor::Event event = Wait(-1, deadline);
    if (event.kind == Kind::kChildEnded) {
      if (!event.exit.stopped_cleanly()) status.Update(event.exit.AsError());
    } else if (event.kind == Kind::kTimeout || EndsDrain(event.signal, began)) {
      break;
    }
  }
  return status;
}

absl::Status WorkerPool::Spawn(Rank* rank) {
  QUIRE_RETURN_IF_ERROR(supervisor_.Start(rank->spec));
  rank->state = State::kRunning;
  rank->started = Clock::now();
  rank->deadline = rank->started + kHeartbeatPeriod;
  rank->patience = kMaxHeartbeatGap;
  return absl::OkStatus();
}

void WorkerPool::ApplyHeartbeats() {
  for (const Heartbeat& heartbeat :
       ReadHeartbeats(heartbeats_.read_end.get())) {
    const int index = heartbeat.rank - first_rank_;
    if (index < 0 || index >= std::ssize(ranks_)) continue;
    Rank& rank = ranks_[index];
    if (rank.state != State::kRunning) continue;
    rank.deadline = Clock::now() + kHeartbeatPeriod;
    rank.patience = heartbeat.timeout;
    rank.stage = heartbeat.stage;
    rank.has_served |= heartbeat.stage == WorkerStage::kServing;
  }
}

void WorkerPool::OnDeadline(Rank* rank) {
  rank->deadline = kNever;
  if (rank->state == State::kRunning && rank->patience > seconds(0)) {
    rank->patience -= kHeartbeatPeriod;
    rank->deadline = Clock::now() + kHeartbeatPeriod;
  } else if (rank->state == State::kRunning) {
    LogWarning("{} is frozen; killing it", rank->spec.name);
    supervisor_.Signal(rank->spec.name, SIGKILL);
    rank->state = State::kKilled;
  } else if (!stopping_) {
    if (const absl::Status status = Spawn(rank); !status.ok()) {
      LogError("{}", MessageOf(status));
      rank->deadline = Clock::now() + kMaxBackoff;
    }
  }
}

bool WorkerPool::PlanReplacement(const ChildExit& exit) {
  const auto rank =
      std::find_if(ranks_.begin(), ranks_.end(),
                   [&](const Rank& r) { return r.spec.name == exit.name; });
  if (rank == ranks_.end()) return false;
  const WorkerStage stage = std::exchange(rank->stage, WorkerStage::kStarting);
  const bool served = stage == WorkerStage::kServing;
  if (served) {
    rank->failed_starts = 0;
  } else if (exit.code != 0) {
    ++rank->failed_starts;
  }
  if (stopping_ || stage == WorkerStage::kDismissed || !rank->has_served ||
      rank->failed_starts == kMaxFailedStarts) {
    rank->state = State::kGone;
    rank->deadline = kNever;
    return false;
  }

  if (served && Clock::now() > rank->started + kStableUptime) {
    rank->next_backoff = {};
  }
  const Clock::duration delay = std::min<Clock::duration>(
      rank->next_backoff, served ? kMaxBackoffAfterServing : kMaxBackoff);
  rank->next_backoff = std::max<Clock::duration>(2 * delay, kMinBackoff);
  rank->state = State::kBackingOff;
  rank->deadline = Clock::now() + delay;
  LogWarning("{}; starting it again in {} ms", MessageOf(exit.AsError()),
             delay / milliseconds(1));
  return true;
}

void WorkerPool::UpdateProbes() {
  healthy_ = std::none_of(ranks_.begin(), ranks_.end(), [](const Rank& rank) {
    return rank.state == State::kKilled;
  });
  ready_ = !stopping_ && healthy_ &&
           std::all_of(ranks_.begin(), ranks_.end(), [](const Rank& rank) {
             return rank.stage >= WorkerStage::kLoaded;
           });
}

}  // namespace quire::cli
