#include "cli/serve/local_server.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <system_error>
#include <utility>

#include "common/crypto/secret.h"
#include "common/hub/model_files.h"
#include "common/hub/model_version.h"
#include "common/status.h"

namespace quire::cli {
namespace {

namespace fs = std::filesystem;
using Kind = Supervisor::Event::Kind;

constexpr char kScheduler[] = "quire-scheduler";
constexpr char kApiKeyVariable[] = "QUIRE_API_KEY";

}  // namespace

absl::StatusOr<std::unique_ptr<LocalServer>> LocalServer::Start(
    const ServerFlags& flags, const fs::path& programs) {
  std::unique_ptr<LocalServer> server(new LocalServer);
  QUIRE_ASSIGN_OR_RETURN(server->supervisor_, Supervisor::Create());
  QUIRE_ASSIGN_OR_RETURN(server->socket_folder_, SocketFolder::Create());
  QUIRE_RETURN_IF_ERROR(server->StartChildren(flags, programs));
  return server;
}

absl::Status LocalServer::StartChildren(const ServerFlags& flags,
                                        const fs::path& programs) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return ErrnoError("cannot make a pipe");
  }
  ready_pipe_ = FileDescriptor(ends[0]);
  const FileDescriptor write_end(ends[1]);

  const std::string address =
      "unix:" + socket_folder_->worker_socket().string();
  SchedulerCommandLine line{.model = flags.model,
                            .scheduler = flags.scheduler,
                            .worker_listen = address,
                            .ready_fd = write_end.get(),
                            .log_level = flags.log_level,
                            .log_format = flags.log_format};
  if (flags.owner_only) {
    line.scheduler.host = "unix:" + socket_folder_->client_socket().string();
  }
  ChildSpec scheduler{.name = kScheduler,
                      .program = programs / kScheduler,
                      .inherited_fd = write_end.get()};
  if (!line.scheduler.api_key.empty()) {
    QUIRE_ASSIGN_OR_RETURN(
        scheduler.variables[kApiKeyVariable],
        ReadSecret({.flag = "--api-key",
                    .value = std::exchange(line.scheduler.api_key, "")}));
  }
  scheduler.arguments = ToArguments(line);
  QUIRE_RETURN_IF_ERROR(supervisor_->Start(scheduler));
  drain_timeout_ =
      std::chrono::duration<double>(flags.scheduler.drain_timeout_seconds);
  QUIRE_ASSIGN_OR_RETURN(workers_,
                         WorkerPool::Start(supervisor_.get(), programs,
                                           {.model = flags.model,
                                            .worker = flags.worker,
                                            .scheduler = address,
                                            .log_level = flags.log_level,
                                            .log_format = flags.log_format},
                                           {0, flags.scheduler.tp - 1}));
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::string>> LocalServer::WaitUntilReady() {
  std::string address;
  while (true) {
    QUIRE_RETURN_IF_ERROR(Watch(ready_pipe_.get()));
    if (stop_signal_ != 0) return std::nullopt;
    char letter = 0;
    if (read(ready_pipe_.get(), &letter, 1) != 1) {
      // The scheduler is ending, which the next wait will report.
      ready_pipe_ = FileDescriptor();
    } else if (letter == '\n') {
      was_ready_ = true;
      // Split at the last space, since a socket's path may contain spaces.
      const size_t space = address.rfind(' ');
      if (space != std::string::npos) http_address_ = address.substr(space + 1);
      return address.substr(0, space);
    } else {
      address += letter;
    }
  }
}

absl::Status LocalServer::Watch(int fd) {
  const Supervisor::Event event = workers_->Wait(fd);
  if (event.kind == Kind::kChildEnded) {
    const absl::Status others = supervisor_->Stop(kFailureGrace);
    // A failing scheduler releases its workers, which may end before it does.
    return event.exit.succeeded() && !others.ok() ? others
                                                  : event.exit.AsError();
  }
  stop_signal_ = event.signal;
  return absl::OkStatus();
}

absl::Status LocalServer::Stop() {
  // The scheduler needs its workers until it has stopped.
  absl::Status status;
  if (was_ready_ && stop_signal_ != SIGINT) status = Drain();
  status.Update(supervisor_->Stop(kStopGrace, kScheduler));
  if (status.ok() && was_ready_) status = workers_->AwaitDismissed();
  status.Update(supervisor_->Stop(status.ok() ? kStopGrace : kFailureGrace));
  return status;
}

absl::Status LocalServer::Drain() {
  const auto began = Supervisor::Clock::now();
  const auto deadline =
      began + std::chrono::ceil<std::chrono::seconds>(drain_timeout_) +
      kStopGrace;
  supervisor_->Signal(kScheduler, SIGTERM);
  while (supervisor_->Signal(kScheduler, 0) > 0) {
    const Supervisor::Event event = workers_->Wait(-1, deadline);
    if (event.kind == Kind::kChildEnded) {
      if (!event.exit.stopped_cleanly()) return event.exit.AsError();
    } else if (event.kind == Kind::kTimeout || EndsDrain(event.signal, began)) {
      break;
    }
  }
  return absl::OkStatus();
}

absl::Status CheckModel(const ModelFlags& flags) {
  QUIRE_ASSIGN_OR_RETURN(const std::unique_ptr<ModelFiles> files,
                         ModelFiles::Open(flags.model, flags.revision));
  return files->Require(kModelConfigFile).status();
}

fs::path OwnFolder() {
  std::error_code ignored;  // Starting a child then fails, naming its path.
  return fs::read_symlink("/proc/self/exe", ignored).parent_path();
}

}  // namespace quire::cli
