// quire-worker: one tensor-parallel rank.

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <optional>
#include <stop_token>
#include <thread>

#include "common/flags/service_flags.h"
#include "common/log.h"
#include "common/probes/probe_server.h"
#include "common/status.h"
#include "worker/runtime/watchdog.h"
#include "worker/runtime/worker.h"

namespace quire::worker {
namespace {

// A process may be signalled both with its group and by its supervisor, so
// signals this close together count as one.
constexpr std::chrono::seconds kDuplicateSignalWindow(1);

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

[[noreturn]] void ExitAtOnce(int code) {
  FlushLog();
  std::_Exit(code);
}

// A worker holds nothing that needs saving: the scheduler has every token. So
// the worker can exit at once, even in the middle of a download or a step. Only
// after the first SIGTERM does a serving worker wait for the scheduler to
// release it.
void HandleStopSignals(const std::stop_token& stop, Watchdog* watchdog) {
  const std::stop_callback wake(
      stop, [self = pthread_self()] { pthread_kill(self, SIGINT); });
  const sigset_t signals = StopSignals();
  std::optional<std::chrono::steady_clock::time_point> first;
  int signal = 0;
  while (sigwait(&signals, &signal) == 0 && !stop.stop_requested()) {
    const auto now = std::chrono::steady_clock::now();
    if (signal == SIGTERM && first && now < *first + kDuplicateSignalWindow) {
      continue;
    }
    if (signal == SIGINT || first || !watchdog->Leave()) ExitAtOnce(0);
    first = now;
    LogInfo("serving until the scheduler releases this rank");
  }
}

absl::Status Serve(const WorkerCommandLine& flags) {
  Watchdog watchdog(flags.rank, flags.heartbeat_fd,
                    [] { ExitAtOnce(kExitFailure); });
  const std::jthread signal_handler(HandleStopSignals, &watchdog);
  QUIRE_ASSIGN_OR_RETURN(
      const auto probes,
      ProbeServer::Start(flags.health.host, flags.health.port,
                         {.healthy = [&] { return watchdog.healthy(); },
                          .ready = [&] { return watchdog.ready(); }}));
  return RunWorker(flags, &watchdog);
}

int Main(int argc, char** argv) {
  // Block the signals before any thread starts, since threads inherit the mask.
  const sigset_t signals = StopSignals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  WorkerCommandLine flags;
  if (const auto code = ParseCommandLine(argc, argv, &flags)) return *code;
  InitLogging(fmt::format("worker {}", flags.rank), flags.log_level,
              flags.log_format);
  LogInBackground();
  const absl::Status status = Serve(flags);
  if (status.ok()) return 0;
  LogLine(LogLevel::kError, MessageOf(status));
  return kExitFailure;
}

}  // namespace
}  // namespace quire::worker

int main(int argc, char** argv) { return quire::worker::Main(argc, argv); }
