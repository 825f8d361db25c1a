#include "cli/serve/scheduler_child.h"

#include <fcntl.h>

#include <csignal>
#include <utility>

#include "common/log.h"
#include "common/process/heartbeat.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::cli {
namespace {

// Returns 0 for an address that has no port.
int PortOf(std::string_view address) {
  return ParseNumber<uint16_t>(address.substr(address.rfind(':') + 1))
      .value_or(0);
}

}  // namespace

SchedulerChild::SchedulerChild(Supervisor* supervisor, ChildSpec spec,
                               SchedulerCommandLine line, std::string commit)
    : supervisor_(*supervisor),
      spec_(std::move(spec)),
      line_(std::move(line)),
      commit_(std::move(commit)) {}

void SchedulerChild::KeepPorts(std::string_view grpc_address,
                               std::string_view http_address) {
  line_.scheduler.grpc_port = PortOf(grpc_address);
  line_.scheduler.http_port = PortOf(http_address);
}

absl::Status SchedulerChild::Check() {
  next_check_ = Clock::now() + kHeartbeatPeriod;
  patience_ -= kHeartbeatPeriod;
  for (const Heartbeat& heartbeat : ReadHeartbeats(heartbeats_.get())) {
    patience_ = heartbeat.timeout;
    if (model_identity_.empty()) model_identity_ = heartbeat.model;
    if (!heartbeat.model.empty() && heartbeat.model != model_identity_) {
      return FailedPrecondition(
          "the files of {} have changed since the server started, so its "
          "scheduler cannot be replaced",
          line_.model.model);
    }
  }
  if (patience_ <= Clock::duration::zero() && !std::exchange(killed_, true)) {
    LogWarning("{} is frozen or unhealthy; killing it", kScheduler);
    supervisor_.Signal(kScheduler, SIGKILL);
  }
  return absl::OkStatus();
}

absl::Status SchedulerChild::Restart() {
  LogWarning("starting {} again; its open requests are lost", kScheduler);
  // The branch may have moved on the hub.
  if (!commit_.empty()) line_.model.revision = commit_;
  return Start(/*ready_fd=*/-1);
}

absl::Status SchedulerChild::Start(int ready_fd) {
  QUIRE_ASSIGN_OR_RETURN(Pipe pipe, MakePipe(O_NONBLOCK));
  heartbeats_ = std::move(pipe.read_end);
  line_.ready_fd = ready_fd;
  line_.heartbeat_fd = pipe.write_end.get();
  ChildSpec spec = spec_;
  spec.arguments = ToArguments(line_);
  spec.inherited_fds.push_back(line_.heartbeat_fd);
  if (ready_fd >= 0) spec.inherited_fds.push_back(ready_fd);
  killed_ = false;
  patience_ = kMaxHeartbeatGap;
  next_check_ = Clock::now() + kHeartbeatPeriod;
  return supervisor_.Start(spec);
}

}  // namespace quire::cli
