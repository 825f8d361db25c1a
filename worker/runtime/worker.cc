#include "worker/runtime/worker.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <variant>

#include "absl/cleanup/cleanup.h"
#include "common/log.h"
#include "common/status.h"
#include "proto/support/library_logs.h"
#include "worker/runtime/local_address.h"
#include "worker/runtime/model_host.h"
#include "worker/runtime/scheduler_link.h"

namespace quire::worker {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;
using std::chrono::seconds;

// How long a worker that cannot start looks for a scheduler to tell.
constexpr seconds kReportTimeout(1);

// How often the step loop looks for a plan or a result while the device works.
constexpr std::chrono::microseconds kPollInterval(20);
// How often it looks for a late mask, when it has nothing else to do.
constexpr std::chrono::microseconds kIdlePollInterval(500);

// How often, at most, a rank that is running steps reports its free memory.
constexpr seconds kMemoryPeriod(5);

uint64_t NewIdentity() {
  std::random_device random;
  return std::uniform_int_distribution<uint64_t>()(random);
}

// Whether an epoch failed to start because of the flags or the host, and not
// because of a peer's absence.
bool WouldRecur(const absl::Status& failure) {
  return absl::IsFailedPrecondition(failure) ||
         absl::IsInvalidArgument(failure) || absl::IsResourceExhausted(failure);
}

// Backs off between attempts to reach the scheduler, during one outage.
class Outage {
 public:
  Clock::duration length() const { return Clock::now() - began_; }

  // Sleeps for a tenth of the outage so far, so it prolongs that by little.
  void Pause(const std::string& address, const absl::Status& why) {
    if (length() >= next_log_) {
      LogInfo("waiting for the scheduler at {}: {}", address, MessageOf(why));
      next_log_ = length() + seconds(30);
    }
    std::this_thread::sleep_for(std::clamp<Clock::duration>(
        length() / 10, milliseconds(10), seconds(1)));
  }

 private:
  Clock::time_point began_ = Clock::now();
  Clock::duration next_log_ = seconds(2);
};

class Worker {
 public:
  Worker(const WorkerCommandLine& flags, LinkOptions link_options,
         Watchdog* watchdog)
      : flags_(flags),
        link_options_(std::move(link_options)),
        host_(ModelHost::Create(flags)),
        watchdog_(*watchdog) {}

  absl::Status Run() {
    while (true) {
      if (const auto exit = ServeOneStream()) return *exit;
    }
  }

 private:
  // Returns the worker's exit status, or nothing if it is time to dial again.
  std::optional<absl::Status> ServeOneStream() {
    const auto link = SchedulerLink::Dial(link_options_);
    const auto welcome = link->ReportJoin(flags_.rank, identity_);
    absl::Status failure = welcome.status();
    bool fatal = false;
    if (welcome.ok()) {
      config_checked_ = true;
      watchdog_.SetTimeouts(welcome->step_timeout_seconds(),
                            welcome->silence_seconds());
      const auto loaded =
          host_.ok() ? (*host_)->Load(*welcome) : host_.status();
      failure = loaded.ok() ? ServeEpoch(link, welcome->num_ranks(), *loaded)
                            : loaded.status();
      fatal = !loaded.ok() || WouldRecur(failure);
    }

    const auto [failure_sent, status] = link->Close(failure);
    if (fatal) return failure;
    if (outage_.length() > kReportTimeout) {
      if (!host_.ok()) return host_.status();
      if (!std::exchange(config_checked_, true)) {
        QUIRE_RETURN_IF_ERROR((*host_)->CheckOwnConfig());
      }
    }
    if (watchdog_.leaving()) return absl::OkStatus();
    if (status.ok()) {
      watchdog_.Reach(WorkerStage::kDismissed);
      return host_.status();
    }
    if (absl::IsFailedPrecondition(status) || absl::IsUnauthenticated(status)) {
      return status;
    }
    if (welcome.ok() || failure_sent) {
      LogWarning("the epoch has ended: {}",
                 MessageOf(failure_sent ? failure : status));
    }
    // A scheduler that expects TLS just hangs up, which only gRPC's text shows.
    const bool may_need_tls = link_options_.trusted_certificates.empty() &&
                              MessageOf(status).ends_with("Socket closed");
    outage_.Pause(flags_.scheduler,
                  may_need_tls ? Unavailable("{} (if it has --worker-tls-cert, "
                                             "give this worker --scheduler-ca)",
                                             MessageOf(status))
                               : status);
    return std::nullopt;
  }

  // Returns why the epoch ended, which is never OK.
  absl::Status ServeEpoch(const std::shared_ptr<SchedulerLink>& link,
                          int num_ranks,
                          const worker_protocol::Loaded& loaded) {
    watchdog_.Reach(WorkerStage::kLoaded);
    QUIRE_ASSIGN_OR_RETURN(const auto start, link->ReportLoaded(loaded));
    watchdog_.EnterEpoch(link);
    const absl::Cleanup exit_epoch = [this] { watchdog_.ExitEpoch(); };
    QUIRE_ASSIGN_OR_RETURN(const std::shared_ptr<kernels::Collective> group,
                           Connect(*link, num_ranks));
    // A peer that is lost leaves this rank blocked in the collective.
    link->OnEnd([group] { group->Abort(); });
    QUIRE_ASSIGN_OR_RETURN(const auto runner, (*host_)->Start(start, *group));
    watchdog_.Reach(WorkerStage::kServing);
    link->ReportReady(std::string(group->name()), (*host_)->FreeMemoryBytes());
    const absl::Status end = RunSteps(*link, *runner);
    if (runner->num_graphs() > 0) {
      LogInfo("{} steps of this epoch replayed a CUDA graph",
              runner->graph_steps());
    }
    outage_ = {};
    // This group had started, so its failure is no reason to give up on the
    // next.
    return Aborted("{}", MessageOf(end));
  }

  // Launches each step as soon as its plan is here, and reports it as soon as
  // it has finished. Neither waits for the other, so a GPU has its next step
  // before it ends the last. Returns why the epoch ended.
  absl::Status RunSteps(SchedulerLink& link, StepRunner& runner) {
    Clock::time_point next_memory_report = Clock::now() + kMemoryPeriod;
    while (true) {
      for (const ConstrainedChoice& ready : runner.TakeReadyMasks()) {
        link.ReportMaskReady(ready);
      }
      QUIRE_ASSIGN_OR_RETURN(auto result, runner.TakeResult());
      const bool idle = runner.in_flight() == 0;
      const bool has_room = runner.in_flight() < kMaxStepsInFlight;
      if (result) {
        watchdog_.SetStepping(!idle);
        if (const uint64_t count = runner.TakeSaturatedKv(); count > 0) {
          link.ReportSaturatedKv(count);
        }
        if (flags_.rank == 0) link.ReportResult(*std::move(result));
        if (Clock::now() < next_memory_report) continue;
        next_memory_report = Clock::now() + kMemoryPeriod;
        link.ReportFreeMemory((*host_)->FreeMemoryBytes());
      } else if ((idle && !runner.owes_masks()) ||
                 (has_room && link.HasOrder())) {
        QUIRE_ASSIGN_OR_RETURN(auto order, link.NextOrder());
        if (auto* vocabulary = std::get_if<GrammarVocabulary>(&order)) {
          (*host_)->SetGrammarVocabulary(std::move(*vocabulary));
          continue;
        }
        if (idle) watchdog_.SetStepping(true);
        QUIRE_RETURN_IF_ERROR(runner.Launch(std::get<StepPlan>(order)));
      } else {
        std::this_thread::sleep_for(idle ? kIdlePollInterval : kPollInterval);
      }
    }
  }

  absl::StatusOr<std::unique_ptr<kernels::Collective>> Connect(
      SchedulerLink& link, int num_ranks) const {
    const kernels::Rendezvous rendezvous = [&](const std::string& offer) {
      return link.Exchange(offer);
    };
    if (num_ranks > 1 && (*host_)->device().cuda != nullptr) {
      return (*host_)->ConnectNccl(rendezvous);
    }
    kernels::CollectiveOptions options = {.kind = (*host_)->device().collective,
                                          .rank = flags_.rank,
                                          .num_ranks = num_ranks};
    if (!flags_.worker.advertise.empty()) {
      options.advertise_host = flags_.worker.advertise;
    } else if (num_ranks > 1) {
      QUIRE_ASSIGN_OR_RETURN(options.advertise_host,
                             LocalAddressFacing(flags_.scheduler));
    }
    return kernels::ConnectCpuCollective(options, rendezvous);
  }

  const WorkerCommandLine& flags_;
  const LinkOptions link_options_;
  const uint64_t identity_ = NewIdentity();
  // An error here is kept until it has been reported to the scheduler.
  const absl::StatusOr<std::unique_ptr<ModelHost>> host_;
  Watchdog& watchdog_;
  Outage outage_;
  bool config_checked_ = false;
};

}  // namespace

absl::Status RunWorker(const WorkerCommandLine& flags, Watchdog* watchdog) {
  AdoptLibraryLogs();
  QUIRE_ASSIGN_OR_RETURN(LinkOptions link_options, LinkOptions::Load(flags));
  return Worker(flags, std::move(link_options), watchdog).Run();
}

}  // namespace quire::worker
