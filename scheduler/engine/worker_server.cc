#include "scheduler/engine/worker_server.h"

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <deque>
#include <string_view>
#include <utility>

#include "common/crypto/tls_identity.h"
#include "common/listening_socket.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/status.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "proto/step_codec.h"
#include "quire/worker_protocol/worker.grpc.pb.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/worker_acceptor.h"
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

// Plaintext if there is no identity.
std::shared_ptr<grpc::ServerCredentials> CredentialsOf(
    const std::optional<TlsIdentity>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back(
      {tls->private_key, tls->certificate_chain});
  return grpc::SslServerCredentials(options);
}

absl::StatusOr<ListeningSocket> OpenSocket(const std::string& address) {
  std::string host = address;
  int port = 0;
  if (!ListeningSocket::IsUnix(address)) {
    const size_t colon = address.rfind(':');
    host = address.substr(0, colon);
    std::from_chars(address.data() + colon + 1, address.data() + address.size(),
                    port);
  }
  auto socket = ListeningSocket::Open(host, port, /*dual_stack=*/true);
  if (socket.ok()) return socket;
  return Unavailable("--worker-listen {}: cannot listen there: {}", address,
                     MessageOf(socket.status()));
}

class GrpcWorkerServer final : public WorkerServer,
                               public pb::WorkerGroup::CallbackService {
 public:
  GrpcWorkerServer(WorkerAuth auth, EventSink sink)
      : auth_(std::move(auth)), sink_(std::move(sink)) {}

  ~GrpcWorkerServer() override {
    if (server_ == nullptr) return;
    acceptor_->Stop();
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  absl::Status Listen(ListeningSocket socket, const SchedulerFlags& flags) {
    QUIRE_ASSIGN_OR_RETURN(
        const std::optional<TlsIdentity> tls,
        TlsIdentity::Load(flags.worker_tls_cert, flags.worker_tls_key,
                          "--worker-tls"));
    address_ = socket.address();
    grpc::ServerBuilder builder;
    intake_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        CredentialsOf(tls));
    builder.RegisterService(this);
    builder.SetMaxReceiveMessageSize(-1);
    const auto silence_millis = static_cast<int>(SilenceSeconds(flags) * 1000);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, silence_millis / 2);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, silence_millis);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    // Workers may ping as often as they like.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return Unavailable("--worker-listen {}: gRPC did not start", address_);
    }
    acceptor_ = std::make_unique<WorkerAcceptor>(std::move(socket));
    acceptor_->Start([this](FileDescriptor connection) {
      grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters
          parameters;
      parameters.fd = connection.Release();
      intake_->HandleNewConnection(&parameters);
    });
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
    if (status.ok()) {
      acceptor_->Trust(context->peer());
      return Stream::Open(&sink_);
    }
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
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> intake_;
  std::unique_ptr<WorkerAcceptor> acceptor_;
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
  QUIRE_ASSIGN_OR_RETURN(ListeningSocket socket, OpenSocket(address));
  QUIRE_ASSIGN_OR_RETURN(
      WorkerAuth auth,
      WorkerAuth::Load(flags.worker_secret_file, socket.address()));
  auto server =
      std::make_unique<GrpcWorkerServer>(std::move(auth), std::move(sink));
  QUIRE_RETURN_IF_ERROR(server->Listen(std::move(socket), flags));
  return server;
}

}  // namespace quire::scheduler
