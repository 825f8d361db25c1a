// `quire serve` and `quire workers`.

#include <unistd.h>

#include <csignal>
#include <string_view>
#include <utility>

#include "cli/commands.h"
#include "cli/output.h"
#include "cli/serve/local_server.h"
#include "cli/serve/ready_message.h"
#include "cli/serve/worker_pool.h"
#include "common/probes/probe_server.h"
#include "common/process/own_folder.h"
#include "common/status.h"

namespace quire::cli {
namespace {

Flag RanksFlag(RankRange* range) {
  return {.name = "--ranks",
          .value_name = "A-B",
          .help = "The ranks that run on this host",
          .expected = fmt::format(
              "a rank or a rising range such as 2-3, below {}", kMaxRanks),
          .set =
              [range](std::string_view text) {
                const auto parsed = ParseRange(text, 0, kMaxRanks - 1);
                if (parsed) *range = {parsed->first, parsed->second};
                return parsed.has_value();
              },
          .get = [] { return std::string(); },
          .required = true};
}

// Until a supervisor takes these signals over, there is nothing to clean up.
void ExitOnStopSignals() {
  for (const int signal : {SIGTERM, SIGINT}) {
    std::signal(signal, [](int) { _exit(0); });
  }
}

absl::Status Serve(ServerFlags flags) {
  QUIRE_ASSIGN_OR_RETURN(flags.commit, CheckModel(flags.model));
  QUIRE_ASSIGN_OR_RETURN(const std::unique_ptr<LocalServer> server,
                         LocalServer::Start(flags, OwnFolder()));
  QUIRE_ASSIGN_OR_RETURN(const std::optional<std::string> address,
                         server->WaitUntilReady());
  if (address) {
    // A server is of use even if nobody reads its stdout.
    PrintInBackground(ReadyMessage(flags, *address, server->http_address()));
    QUIRE_RETURN_IF_ERROR(server->Watch());
  }
  return server->Stop();
}

absl::Status SuperviseWorkers(WorkerCommandLine line, RankRange ranks) {
  const HealthFlags health = std::exchange(line.health, {});
  QUIRE_RETURN_IF_ERROR(CheckModel(line.model).status());
  QUIRE_ASSIGN_OR_RETURN(const std::unique_ptr<Supervisor> supervisor,
                         Supervisor::Create());
  QUIRE_ASSIGN_OR_RETURN(
      const std::unique_ptr<WorkerPool> workers,
      WorkerPool::Start(supervisor.get(), OwnFolder(), std::move(line), ranks));
  QUIRE_ASSIGN_OR_RETURN(
      const std::unique_ptr<ProbeServer> probes,
      ProbeServer::Start(health.host, health.port,
                         {.healthy = [&] { return workers->healthy(); },
                          .ready = [&] { return workers->ready(); }}));
  const Supervisor::Event event = workers->Wait();
  absl::Status status;
  if (event.kind == Supervisor::Event::Kind::kChildEnded) {
    status = event.exit.succeeded() ? workers->AwaitDismissed()
                                    : event.exit.AsError();
  } else if (event.signal != SIGINT) {
    status = workers->Drain();
  }
  status.Update(supervisor->Stop(status.ok() ? kStopGrace : kFailureGrace));
  return status;
}

// As ExitCodeOf, but through the log, so that exit never waits for stderr. With
// JSON logs the final error is a JSON line too.
int ExitCodeIn(LogFormat format, const absl::Status& status) {
  if (status.ok()) return 0;
  if (format == LogFormat::kText) {
    WriteToLog(ErrorLine(status));
  } else {
    LogError("{}", MessageOf(status));
  }
  return kExitFailure;
}

}  // namespace

int RunServe(const Arguments& arguments) {
  ServerFlags flags;
  const Command command{
      "quire serve",
      "Serves a model over gRPC and HTTP, with a scheduler and its workers.",
      "quire serve HuggingFaceTB/SmolLM2-135M-Instruct --tp 2 --kv-memory 1GiB",
      {{"Options",
        {ModelFlag("MODEL", &flags.model), RevisionFlag(&flags.model),
         LogLevelFlag(&flags.log_level), LogFormatFlag(&flags.log_format)}},
       FlagsOf(&flags.scheduler),
       FlagsOf(&flags.worker)}};
  if (const auto exit_code = Parse(command, arguments)) return *exit_code;
  InitLogging("quire", flags.log_level, flags.log_format);
  LogInBackground();
  ExitOnStopSignals();
  return ExitCodeIn(flags.log_format, Serve(flags));
}

int RunWorkers(const Arguments& arguments) {
  WorkerCommandLine line;
  RankRange ranks;
  const Command command{
      "quire workers",
      "Runs this host's ranks for a quire-scheduler that was started apart.",
      "quire workers ./my-model --scheduler 10.0.0.1:50052 --ranks 2-3",
      {{"Options",
        {Required(ModelFlag("MODEL", &line.model)), RevisionFlag(&line.model),
         SchedulerAddressFlag(&line.scheduler), RanksFlag(&ranks),
         LogLevelFlag(&line.log_level), LogFormatFlag(&line.log_format)}},
       FlagsOf(&line.worker),
       FlagsOf(&line.link),
       FlagsOf(&line.health)}};
  if (const auto exit_code = Parse(command, arguments)) return *exit_code;
  InitLogging("quire", line.log_level, line.log_format);
  LogInBackground();
  ExitOnStopSignals();
  return ExitCodeIn(line.log_format, SuperviseWorkers(line, ranks));
}

}  // namespace quire::cli
