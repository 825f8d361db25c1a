// Keeps a scheduler running. One whose heartbeats stop is frozen or unhealthy,
// and is killed. If it had been ready, another takes its ports and its model.
// A scheduler that ends by itself is not replaced.

#ifndef QUIRE_CLI_SERVE_SCHEDULER_CHILD_H_
#define QUIRE_CLI_SERVE_SCHEDULER_CHILD_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "cli/serve/supervisor.h"
#include "common/files.h"
#include "common/flags/service_flags.h"

namespace quire::cli {

inline constexpr char kScheduler[] = "quire-scheduler";

// It has no thread: its owner calls Check. Supervisor's rules apply.
class SchedulerChild {
 public:
  using Clock = Supervisor::Clock;

  // `supervisor` must outlive it. `spec` lacks the arguments, which come from
  // `line`. `commit` is what the model's revision stands for, if anything.
  SchedulerChild(Supervisor* supervisor, ChildSpec spec,
                 SchedulerCommandLine line, std::string commit);

  // The scheduler inherits `ready_fd`, unless that is negative.
  absl::Status Start(int ready_fd);
  // Takes the addresses that the first scheduler announced.
  void KeepPorts(std::string_view grpc_address, std::string_view http_address);

  Clock::time_point next_check() const { return next_check_; }
  // Kills a scheduler that is frozen. Fails if a new one has another model.
  absl::Status Check();

  // Whether `exit` is that of a scheduler that Check killed.
  bool WasFrozen(const ChildExit& exit) const {
    return killed_ && exit.name == kScheduler;
  }
  absl::Status Restart();

 private:
  Supervisor& supervisor_;
  const ChildSpec spec_;
  SchedulerCommandLine line_;
  const std::string commit_;
  FileDescriptor heartbeats_;
  std::string model_identity_;  // Empty until a scheduler has been ready.
  Clock::time_point next_check_;
  Clock::duration patience_{
      0};  // What is left of the last heartbeat's timeout.
  bool killed_ = false;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_SCHEDULER_CHILD_H_
