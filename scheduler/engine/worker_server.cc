#include "scheduler/engine/worker_server.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <deque>
#include <string_view>
#include <utility>

#include "common/crypto/tls_identity.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/status.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "proto/step_codec.h"
#include "proto/support/server_credentials.h"
#include "quire/worker_protocol/worker.grpc.pb.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/worker_auth.h"

namespace quire::scheduler {
namespace {

namespace pb = worker_protocol;
using Reactor =
    grpc::ServerBidiReactor<pb::WorkerMessage, pb::SchedulerMessage>;

constexpr std::chrono::milliseconds kShutdownGrace{500};

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(MessageOf(status))};
}

// gRPC allows one write at a time, and none after Finish. It is called with no
// lock held, as it may run a reaction at once.
class Stream final : public Reactor, public WorkerLink {
 public:
  // The stream owns itself until gRPC is done with it.
  static Reactor* Open(const WorkerServer::EventSink* sink) {
    auto stream = std::make_shared<Stream>(sink);
    stream->self_ = stream;
    stream->StartRead(&stream->incoming_);
    return stream.get();
  }

  explicit Stream(const WorkerServer::EventSink* sink) : sink_(sink) {}

  void Send(Message message) override {
    MutexLock lock(mutex_);
    if (closed_with_) return;
    const pb::SchedulerMessage* next = message.get();
    outgoing_.push_back(std::move(message));
    if (outgoing_.size() > 1) return;
    lock.Unlock();
    StartWrite(next);
  }

  void Close(const absl::Status& status) override {
    MutexLock lock(mutex_);
    if (closed_with_) return;
    closed_with_ = ToGrpc(status);
    if (!outgoing_.empty()) return;
    lock.Unlock();
    Finish(ToGrpc(status));
  }

 private:
  void OnReadDone(bool ok) override {
    if (!ok) {
      (*sink_)({self_, std::nullopt});
      Close(Unavailable("the worker ended its stream"));
      return;
    }
    (*sink_)({self_, std::move(incoming_)});
    StartRead(&incoming_);
  }

  // A failed write needs no care here: the pending read fails with it.
  void OnWriteDone(bool /*ok*/) override {
    MutexLock lock(mutex_);
    outgoing_.pop_front();
    if (closed_with_) {
      grpc::Status status = *closed_with_;
      lock.Unlock();
      Finish(std::move(status));
    } else if (!outgoing_.empty()) {
      const pb::SchedulerMessage* next = outgoing_.front().get();
      lock.Unlock();
      StartWrite(next);
    }
  }

  void OnDone() override {
    const std::shared_ptr<Stream> last = std::move(self_);
  }

  const WorkerServer::EventSink* sink_;
  std::shared_ptr<Stream> self_;
  pb::WorkerMessage incoming_;

  Mutex mutex_;
  // The first message is being written. The protocol keeps this queue short.
  std::deque<Message> outgoing_ ABSL_GUARDED_BY(mutex_);
  std::optional<grpc::Status> closed_with_ ABSL_GUARDED_BY(mutex_);
};

// Ends a call without reading from it.
class Refusal final : public Reactor {
 public:
  explicit Refusal(const absl::Status& status) { Finish(ToGrpc(status)); }

 private:
  void OnDone() override { delete this; }
};

// gRPC would unlink a live socket and take its path.
bool SomeoneListensAt(std::string_view path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  const int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (fd < 0) return false;
  const bool connected =
      connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0;
  close(fd);
  return connected;
}

class GrpcWorkerServer final : public WorkerServer,
                               public pb::WorkerGroup::CallbackService {
 public:
  GrpcWorkerServer(WorkerAuth auth, EventSink sink)
      : auth_(std::move(auth)), sink_(std::move(sink)) {}

  ~GrpcWorkerServer() override {
    if (server_ == nullptr) return;
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  absl::Status Listen(const std::string& address, const SchedulerFlags& flags) {
    QUIRE_ASSIGN_OR_RETURN(
        const std::optional<TlsIdentity> tls,
        TlsIdentity::Load(flags.worker_tls_cert, flags.worker_tls_key,
                          "--worker-tls"));
    const bool is_unix = address.starts_with(kUnixPrefix);
    if (is_unix && SomeoneListensAt(address.substr(kUnixPrefix.size()))) {
      return Unavailable("--worker-listen {}: the socket is in use", address);
    }
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort(address, CredentialsOf(tls), &port);
    builder.RegisterService(this);
    builder.SetMaxReceiveMessageSize(-1);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    const auto silence_millis = static_cast<int>(SilenceSeconds(flags) * 1000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, silence_millis / 2);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, silence_millis);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    // Workers may ping as often as they like.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr || port == 0) {
      return Unavailable(
          "--worker-listen {}: cannot listen there; it is in use, or not a "
          "HOST:PORT or unix:PATH of this machine",
          address);
    }
    address_ =
        is_unix
            ? address
            : fmt::format("{}:{}", address.substr(0, address.rfind(':')), port);
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

  Reactor* Serve(grpc::CallbackServerContext* context) override {
    const auto& metadata = context->client_metadata();
    const auto shown = metadata.find(kWorkerSecretHeader);
    const absl::Status status = auth_.Check(
        shown == metadata.end()
            ? std::string_view()
            : std::string_view(shown->second.data(), shown->second.size()));
    if (status.ok()) return Stream::Open(&sink_);
    // Anyone can cause this line, so it comes at most once a second.
    if (Clock::now() >= next_refusal_log_.load()) {
      next_refusal_log_ = SecondsFromNow(1);
      LogWarning("turned {} away: {}", context->peer(), MessageOf(status));
    }
    return new Refusal(status);
  }

 private:
  const WorkerAuth auth_;
  std::atomic<Time> next_refusal_log_;
  const EventSink sink_;
  std::string address_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

double SilenceSeconds(const SchedulerFlags& flags) {
  // With a shorter limit, a busy host would look frozen.
  constexpr double kMin = 2;
  constexpr double kMax = 20;
  return std::clamp(flags.step_timeout_seconds, kMin, kMax);
}

absl::StatusOr<std::unique_ptr<WorkerServer>> WorkerServer::Start(
    const std::string& address, const SchedulerFlags& flags, EventSink sink) {
  QUIRE_ASSIGN_OR_RETURN(WorkerAuth auth,
                         WorkerAuth::Load(flags.worker_secret_file, address));
  auto server =
      std::make_unique<GrpcWorkerServer>(std::move(auth), std::move(sink));
  QUIRE_RETURN_IF_ERROR(server->Listen(address, flags));
  return server;
}

}  // namespace quire::scheduler
