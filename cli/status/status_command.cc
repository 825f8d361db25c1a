#include <chrono>
#include <thread>

#include "cli/client/grpc_client.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/status/status_report.h"
#include "common/flags/service_flags.h"
#include "common/status.h"

namespace quire::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Prints the status repeatedly, even while the server is down, so that a
// restart can be watched. Returns only if stdout fails.
absl::Status Watch(const GrpcClient& client,
                   absl::StatusOr<v1::GetStatusResponse> status,
                   Seconds interval, bool json) {
  std::optional<double> tokens_per_second;
  while (true) {
    if (!status.ok()) {
      PrintNote(MessageOf(status.status()));
    } else if (json) {
      QUIRE_RETURN_IF_ERROR(PrintResult(AsJson(*status, /*indent=*/0)));
    } else {
      QUIRE_RETURN_IF_ERROR(PrintScreen(AsText(*status, tokens_per_second)));
    }
    const Clock::time_point start = Clock::now();
    std::this_thread::sleep_for(interval);
    const auto before = std::exchange(status, client.GetStatus());
    tokens_per_second.reset();
    if (!before.ok() || !status.ok()) continue;
    const int64_t tokens = status->totals().generated_tokens() -
                           before->totals().generated_tokens();
    if (tokens < 0) continue;  // Another server has the address now.
    tokens_per_second = tokens / Seconds(Clock::now() - start).count();
  }
}

}  // namespace

int RunStatus(const Arguments& arguments) {
  const SchedulerFlags defaults;
  std::string address = fmt::format("{}:{}", defaults.host, defaults.grpc_port);
  bool json = false;
  bool watch = false;
  double interval_seconds = 1;
  AccessFlags access_flags;
  const Command command{
      "quire status",
      "Shows a server's ranks, queue and KV pool. Exits with 3 if it is not "
      "ready.",
      "quire status --server 127.0.0.1:50051 --watch",
      {{"Options",
        {AddressFlag("--server", "HOST:PORT of the server", &address),
         SwitchFlag("--json", "Print JSON", &json),
         SwitchFlag("--watch", "Go on until interrupted", &watch),
         NumberFlag({"--interval", "Seconds between the reports of --watch",
                     0.01, 86400},
                    &interval_seconds)}},
       FlagsOf(&access_flags)}};
  if (const auto exit_code = Parse(command, arguments)) return *exit_code;

  const auto access = Access::Load(access_flags);
  if (!access.ok()) return ExitCodeOf(access.status());
  const GrpcClient client(address, *access);
  const auto status = client.GetStatus();
  if (!status.ok()) return ExitCodeOf(status.status());
  if (watch) {
    return ExitCodeOf(Watch(client, status, Seconds(interval_seconds), json));
  }
  const absl::Status printed =
      PrintResult(json ? AsJson(*status) : AsText(*status));
  return printed.ok() && !status->ready() ? kExitNotReady : ExitCodeOf(printed);
}

}  // namespace quire::cli
