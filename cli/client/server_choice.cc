#include "cli/client/server_choice.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>
#include <utility>

#include "cli/client/grpc_client.h"
#include "cli/output.h"
#include "cli/serve/random_secret.h"
#include "common/process/own_folder.h"
#include "common/status.h"

namespace quire::cli {
namespace {

constexpr char kServerFlag[] = "--server";

// Shells report death by a signal as this number plus the signal.
constexpr int kExitSignalBase = 128;

// How long a stopped job may take to save its results and release its session.
constexpr int kJobGraceMilliseconds = 15'000;

// The server that a job runs against, as the main thread sees it.
struct WatchedServer {
  std::string address;
  // Waits until the descriptor can be read (0), or for a signal (its number).
  std::function<absl::StatusOr<int>(int fd)> watch;
  std::function<absl::Status()> stop;
};

// Runs the job on a thread of its own, so that this thread can watch for
// signals and for the server's exit.
int RunAndWatch(const WatchedServer& server, const Access& access,
                const ClientJob& job,
                const std::function<void()>& on_interrupt) {
  const FileDescriptor done(eventfd(0, EFD_CLOEXEC));
  if (!done.valid()) return ExitCodeOf(ErrnoError("cannot make an event"));
  absl::Status outcome;
  std::jthread client([&](const std::stop_token& stop) {
    outcome = job(GrpcClient(server.address, access), stop);
    eventfd_write(done.get(), 1);
  });
  absl::StatusOr<int> signal = server.watch(done.get());
  while (on_interrupt && signal.value_or(0) == SIGINT) {
    on_interrupt();
    signal = server.watch(done.get());
  }
  client.request_stop();
  pollfd ending{done.get(), POLLIN, 0};
  const bool stuck = poll(&ending, 1, kJobGraceMilliseconds) == 0;
  if (!stuck) client.join();

  // A child's failure says more than the failed request that it caused.
  const absl::Status stopped = signal.ok() ? server.stop() : signal.status();
  const int exit_code = signal.value_or(0) != 0
                            ? kExitSignalBase + *signal
                            : ExitCodeOf(stopped.ok() ? outcome : stopped);
  // The job may be blocked writing to a full pipe, which only exiting ends.
  if (stuck) std::_Exit(exit_code);
  return exit_code;
}

int RunOnRunningServer(const std::string& address, const Access& access,
                       const ClientJob& job,
                       const std::function<void()>& on_interrupt) {
  const auto signals = Supervisor::Create();
  if (!signals.ok()) return ExitCodeOf(signals.status());
  const WatchedServer watched{
      address, [&signals](int fd) { return (*signals)->Wait(fd).signal; },
      absl::OkStatus};
  return RunAndWatch(watched, access, job, on_interrupt);
}

int RunOnPrivateServer(ServerFlags flags, const Access& access,
                       const ClientJob& job,
                       const std::function<void()>& on_interrupt) {
  InitLogging("quire", flags.log_level, flags.log_format);
  LogInBackground();
  const absl::StatusOr<std::string> commit = CheckModel(flags.model);
  if (!commit.ok()) return ExitCodeOf(commit.status());
  flags.commit = *commit;
  const auto started = LocalServer::Start(flags, OwnFolder());
  if (!started.ok()) return ExitCodeOf(started.status());
  LocalServer& server = **started;
  const auto address = server.WaitUntilReady();
  if (!address.ok()) return ExitCodeOf(address.status());
  if (!*address) {
    const int signal = server.stop_signal();
    server.Stop().IgnoreError();
    return kExitSignalBase + signal;
  }
  const WatchedServer watched{**address,
                              [&server](int fd) -> absl::StatusOr<int> {
                                QUIRE_RETURN_IF_ERROR(server.Watch(fd));
                                return server.stop_signal();
                              },
                              [&server] { return server.Stop(); }};
  return RunAndWatch(watched, access, job, on_interrupt);
}

// A private server takes its client's key and needs no TLS, so it does not get
// these flags.
bool IsAboutAccess(const Flag& flag) {
  return flag.name.starts_with("--api-key") || flag.name.starts_with("--tls");
}

// Whether the user wants a private server to listen on TCP, for example to
// scrape its metrics.
bool AsksForPorts(const SchedulerFlags& flags) {
  return flags.grpc_port != 0 || flags.http_port != 0 ||
         flags.host != SchedulerFlags().host;
}

}  // namespace

ServerChoice::ServerChoice() {
  private_server_.model.model.clear();
  private_server_.scheduler.grpc_port = 0;
  private_server_.scheduler.http_port = 0;
  private_server_.log_level = LogLevel::kWarning;
}

void ServerChoice::AddFlagsTo(Command* command,
                              const std::string& exclusive_flag) {
  command_name_ = command->name;
  const auto with_exclusion = [&exclusive_flag](Flag flag) {
    return exclusive_flag.empty() ? flag
                                  : Excluding(exclusive_flag, std::move(flag));
  };
  command->groups.front().flags.push_back(with_exclusion(AddressFlag(
      kServerFlag, "HOST:PORT of a running server [start a private one]",
      &address_)));
  command->groups.push_back(FlagsOf(&access_));

  ServerFlags& flags = private_server_;
  Flag model = ModelFlag("--model", &flags.model);
  model.help += fmt::format(" [{}]", kDefaultModel);
  FlagGroup group{"Private server", {Excluding(kServerFlag, model)}};
  for (const FlagList& list :
       {FlagList{RevisionFlag(&flags.model), LogLevelFlag(&flags.log_level),
                 LogFormatFlag(&flags.log_format)},
        FlagsOf(&flags.scheduler).flags, FlagsOf(&flags.worker).flags}) {
    for (const Flag& flag : list) {
      if (IsAboutAccess(flag)) continue;
      group.flags.push_back(with_exclusion(Excluding(kServerFlag, flag)));
    }
  }
  command->groups.push_back(std::move(group));
}

int ServerChoice::Run(const ClientJob& job,
                      const std::function<void()>& on_interrupt) const {
  if (address_.empty() && access_.uses_tls()) {
    return UsageError(command_name_, "--tls and --tls-ca need --server");
  }
  absl::StatusOr<Access> access = Access::Load(access_);
  if (!access.ok()) return ExitCodeOf(access.status());
  if (!address_.empty()) {
    return RunOnRunningServer(address_, *access, job, on_interrupt);
  }
  ServerFlags flags = private_server_;
  if (flags.model.model.empty()) flags.model.model = kDefaultModel;
  flags.owner_only = !AsksForPorts(flags.scheduler);
  if (access->api_key.empty()) {
    const absl::StatusOr<std::string> key = RandomSecret();
    if (!key.ok()) return ExitCodeOf(key.status());
    access->api_key = *key;
  }
  flags.scheduler.api_key = access->api_key;
  return RunOnPrivateServer(std::move(flags), *access, job, on_interrupt);
}

}  // namespace quire::cli
