#include "cli/serve/local_server.h"

#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "cli/serve/random_secret.h"
#include "common/crypto/secret.h"
#include "common/hub/model_files.h"
#include "common/hub/model_version.h"
#include "common/status.h"

namespace quire::cli {
namespace {

namespace fs = std::filesystem;
using Kind = Supervisor::Event::Kind;

constexpr char kApiKeyVariable[] = "QUIRE_API_KEY";

}  // namespace

absl::StatusOr<std::unique_ptr<LocalServer>> LocalServer::Start(
    const ServerFlags& flags, const fs::path& programs) {
  std::unique_ptr<LocalServer> server(new LocalServer);
  QUIRE_ASSIGN_OR_RETURN(server->supervisor_, Supervisor::Create());
  QUIRE_RETURN_IF_ERROR(server->StartChildren(flags, programs));
  return server;
}

absl::Status LocalServer::StartChildren(const ServerFlags& flags,
                                        const fs::path& programs) {
  QUIRE_ASSIGN_OR_RETURN(worker_socket_, PrivateSocket::Listen());
  // A user id is not proof enough: a container on the host's network may have
  // the same one.
  QUIRE_ASSIGN_OR_RETURN(const std::string secret, RandomSecret());
  SchedulerCommandLine line{.model = flags.model,
                            .scheduler = flags.scheduler,
                            .worker_listen = worker_socket_.inherited_address(),
                            .log_level = flags.log_level,
                            .log_format = flags.log_format};
  ChildSpec scheduler{.name = kScheduler,
                      .program = programs / kScheduler,
                      .inherited_fds = {worker_socket_.fd.get()},
                      .variables = {{kWorkerSecretVariable, secret}}};
  if (flags.owner_only) {
    QUIRE_ASSIGN_OR_RETURN(client_socket_, PrivateSocket::Listen());
    line.scheduler.host = client_socket_.inherited_address();
    scheduler.inherited_fds.push_back(client_socket_.fd.get());
  }
  if (!line.scheduler.api_key.empty()) {
    QUIRE_ASSIGN_OR_RETURN(
        scheduler.variables[kApiKeyVariable],
        ReadSecret({.flag = "--api-key",
                    .value = std::exchange(line.scheduler.api_key, "")}));
  }
  scheduler_ = std::make_unique<SchedulerChild>(
      supervisor_.get(), std::move(scheduler), std::move(line), flags.commit);
  QUIRE_ASSIGN_OR_RETURN(Pipe ready, MakePipe());
  ready_pipe_ = std::move(ready.read_end);
  QUIRE_RETURN_IF_ERROR(scheduler_->Start(ready.write_end.get()));
  drain_timeout_ =
      std::chrono::duration<double>(flags.scheduler.drain_timeout_seconds);
  QUIRE_ASSIGN_OR_RETURN(
      workers_, WorkerPool::Start(supervisor_.get(), programs,
                                  {.model = flags.model,
                                   .worker = flags.worker,
                                   .scheduler = worker_socket_.address,
                                   .log_level = flags.log_level,
                                   .log_format = flags.log_format},
                                  {0, flags.scheduler.tp - 1}, secret));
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
      const size_t space = address.rfind(' ');
      if (space != std::string::npos) http_address_ = address.substr(space + 1);
      address = address.substr(0, space);
      scheduler_->KeepPorts(address, http_address_);
      return address;
    } else {
      address += letter;
    }
  }
}

absl::StatusOr<Supervisor::Event> LocalServer::Wait(
    int fd, Supervisor::Clock::time_point deadline) {
  while (true) {
    Supervisor::Event event =
        workers_->Wait(fd, std::min(deadline, scheduler_->next_check()));
    if (event.kind == Kind::kChildEnded && scheduler_->WasFrozen(event.exit)) {
      if (!was_ready_ || stopping_) {
        return Aborted("{} was frozen or unhealthy, and was killed",
                       kScheduler);
      }
      QUIRE_RETURN_IF_ERROR(scheduler_->Restart());
    } else if (event.kind == Kind::kTimeout &&
               Supervisor::Clock::now() < deadline) {
      QUIRE_RETURN_IF_ERROR(scheduler_->Check());
    } else {
      return event;
    }
  }
}

absl::Status LocalServer::Watch(int fd) {
  const auto waited = Wait(fd, Supervisor::Clock::time_point::max());
  if (!waited.ok()) {
    supervisor_->Stop(kFailureGrace).IgnoreError();
    return waited.status();
  }
  const Supervisor::Event& event = *waited;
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
  stopping_ = true;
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
    QUIRE_ASSIGN_OR_RETURN(const Supervisor::Event event, Wait(-1, deadline));
    if (event.kind == Kind::kChildEnded) {
      if (!event.exit.stopped_cleanly()) return event.exit.AsError();
    } else if (event.kind == Kind::kTimeout || EndsDrain(event.signal, began)) {
      break;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> CheckModel(const ModelFlags& flags) {
  QUIRE_ASSIGN_OR_RETURN(const std::unique_ptr<ModelFiles> files,
                         ModelFiles::Open(flags.model, flags.revision));
  QUIRE_RETURN_IF_ERROR(files->Require(kModelConfigFile).status());
  return files->commit();
}

}  // namespace quire::cli
