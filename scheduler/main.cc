// quire-scheduler: the public API and the engine, which workers dial.

#include <csignal>

#include "common/flags/service_flags.h"
#include "common/log.h"
#include "common/process/host_limits.h"
#include "common/status.h"
#include "scheduler/service/service.h"

int main(int argc, char** argv) {
  quire::SchedulerCommandLine command_line;
  if (const auto exit_code = ParseCommandLine(argc, argv, &command_line)) {
    return *exit_code;
  }
  quire::InitLogging("scheduler", command_line.log_level,
                     command_line.log_format);
  quire::LogInBackground();
  // The usual limit is 1,024, and gRPC 1.51 stops accepting connections for
  // good once it has run out.
  quire::RaiseOpenFileLimit();
  std::signal(SIGPIPE, SIG_IGN);

  const absl::Status status = quire::scheduler::RunService(command_line);
  if (status.ok()) return 0;
  quire::LogError("{}", quire::MessageOf(status));
  return quire::kExitFailure;
}
