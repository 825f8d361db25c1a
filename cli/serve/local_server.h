#ifndef QUIRE_CLI_SERVE_LOCAL_SERVER_H_
#define QUIRE_CLI_SERVE_LOCAL_SERVER_H_

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/serve/private_socket.h"
#include "cli/serve/scheduler_child.h"
#include "cli/serve/supervisor.h"
#include "cli/serve/worker_pool.h"
#include "common/flags/service_flags.h"

namespace quire::cli {

inline constexpr char kDefaultModel[] = "HuggingFaceTB/SmolLM2-360M-Instruct";

struct ServerFlags {
  ModelFlags model{kDefaultModel};
  std::string commit;  // From CheckModel.
  SchedulerFlags scheduler;
  WorkerFlags worker;
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
  // Serves clients on a socket that only this user can reach, and on no port.
  bool owner_only = false;
};

// A scheduler and its workers as children of this process, joined by a socket
// that only this user can reach. The children and the socket end with this
// object. Supervisor's rules about threads and signals apply. Children are
// restarted, as SchedulerChild and WorkerPool describe, while any method waits.
class LocalServer {
 public:
  // `programs` is the folder of quire-scheduler and quire-worker.
  static absl::StatusOr<std::unique_ptr<LocalServer>> Start(
      const ServerFlags& flags, const std::filesystem::path& programs);

  // If a child exits and will not be restarted, WaitUntilReady and Watch stop
  // the other children and fail.

  // Returns the gRPC address, or nothing if a stop signal comes first.
  absl::StatusOr<std::optional<std::string>> WaitUntilReady();
  // Returns on a stop signal, or when `fd`, unless negative, can be read.
  absl::Status Watch(int fd = -1);

  // Stops the scheduler, then the workers. Open requests finish first, unless
  // the last wait ended with SIGINT or another stop signal comes. Fails if a
  // child ends badly.
  absl::Status Stop();

  // Valid once the server is ready. Empty if it serves on a Unix socket.
  const std::string& http_address() const { return http_address_; }
  // The signal that ended the last wait, or 0.
  int stop_signal() const { return stop_signal_; }

 private:
  LocalServer() = default;

  absl::Status StartChildren(const ServerFlags& flags,
                             const std::filesystem::path& programs);
  // As WorkerPool::Wait, and looks after the scheduler too.
  absl::StatusOr<Supervisor::Event> Wait(
      int fd, Supervisor::Clock::time_point deadline);
  absl::Status Drain();

  // The sockets outlast the children.
  PrivateSocket worker_socket_;
  PrivateSocket client_socket_;  // Only if `owner_only`.
  std::unique_ptr<Supervisor> supervisor_;
  std::unique_ptr<SchedulerChild> scheduler_;
  std::unique_ptr<WorkerPool> workers_;
  FileDescriptor ready_pipe_;
  std::chrono::duration<double> drain_timeout_{0};
  std::string http_address_;
  bool was_ready_ = false;
  bool stopping_ = false;
  int stop_signal_ = 0;
};

// Resolves the model before any child starts, so that a mistake is reported
// only once. Returns the commit of a model on the hub, and "" for a folder.
absl::StatusOr<std::string> CheckModel(const ModelFlags& flags);

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_LOCAL_SERVER_H_
