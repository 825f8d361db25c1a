#include "cli/client/grpc_client.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "quire/rpc/status.pb.h"
#include "quire/v1/inference.grpc.pb.h"

namespace quire::cli {
namespace {

constexpr std::chrono::seconds kShortCallTimeout{10};
// A server that is only slow still answers pings. One that is frozen, or whose
// host has vanished, is lost after the sum of these.
constexpr int kPingIntervalMillis = 5'000;
constexpr int kPingTimeoutMillis = 20'000;

std::shared_ptr<grpc::Channel> Dial(const std::string& address,
                                    const Access& access) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // A proxy that is set for downloads cannot reach a server on this host.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Reconnect soon after a server comes back.
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kPingIntervalMillis);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingTimeoutMillis);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  return grpc::CreateCustomChannel(
      address,
      access.tls ? grpc::SslCredentials({.pem_root_certs = access.authorities})
                 : grpc::InsecureChannelCredentials(),
      arguments);
}

bool Mentions(std::string_view message, std::string_view words) {
  return message.find(words) != std::string_view::npos;
}

// Whether the error's details say that the server is full for now.
bool IsOverloaded(const grpc::Status& status) {
  rpc::Status details;
  if (!details.ParseFromString(status.error_details())) return false;
  return std::ranges::any_of(details.details(), [](const auto& detail) {
    rpc::ErrorInfo info;
    return detail.type_url().ends_with("/google.rpc.ErrorInfo") &&
           info.ParseFromString(detail.value()) &&
           info.reason() == reason::kOverloaded;
  });
}

v1::GenerateRequest LoadRequest(const std::vector<TokenId>& prompt,
                                int output_tokens) {
  v1::GenerateRequest request;
  request.mutable_tokens()->mutable_ids()->Add(prompt.begin(), prompt.end());
  v1::Sampling& sampling = *request.mutable_sampling();
  sampling.set_max_tokens(output_tokens);
  sampling.set_temperature(0);
  sampling.set_repetition_penalty(1);  // Overrides the model's default.
  sampling.set_ignore_eos(true);
  return request;
}

}  // namespace

struct GrpcClient::Connection {
  Connection(const std::string& server, const Access& credentials)
      : address(server),
        access(credentials),
        stub(v1::Inference::NewStub(Dial(server, credentials))) {}

  // Every call's context passes through here.
  grpc::ClientContext* Authorize(grpc::ClientContext* context) const {
    if (!access.api_key.empty()) {
      context->AddMetadata("authorization", "Bearer " + access.api_key);
    }
    return context;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(
      grpc::Status (v1::Inference::Stub::*method)(grpc::ClientContext*,
                                                  const Request&, Response*),
      const Request& request, const std::stop_token& stop,
      std::optional<std::chrono::seconds> timeout = kShortCallTimeout) const {
    grpc::ClientContext context;
    if (timeout)
      context.set_deadline(std::chrono::system_clock::now() + *timeout);
    const std::stop_callback on_stop(stop, [&context] { context.TryCancel(); });
    Response response;
    QUIRE_RETURN_IF_ERROR(
        ToStatus(((*stub).*method)(Authorize(&context), request, &response)));
    return response;
  }

  absl::Status ToStatus(const grpc::Status& status) const {
    if (status.ok()) return absl::OkStatus();
    const std::string message = status.error_message();
    auto code = static_cast<absl::StatusCode>(status.error_code());
    if (code == absl::StatusCode::kUnavailable) {
      if (Mentions(message, "keepalive") || Mentions(message, "ping timeout")) {
        return Unavailable("the server at {} has stopped answering", address);
      }
      return Unavailable("no server is available at {}: {}{}", address, message,
                         ConnectionHint(message));
    }
    if (code == absl::StatusCode::kDeadlineExceeded) {
      return DeadlineExceeded("the server at {} does not answer", address);
    }
    if (code == absl::StatusCode::kUnauthenticated) {
      return ErrorMaker{code}(
          "the server at {} {}: see --api-key, --api-key-file or QUIRE_API_KEY",
          address,
          access.api_key.empty() ? "needs an API key" : "refused the API key");
    }
    // gRPC itself refuses a message that is too large with the same code as an
    // overload, but without the reason. Retrying that would never succeed.
    if (code == absl::StatusCode::kResourceExhausted && !IsOverloaded(status)) {
      code = absl::StatusCode::kInvalidArgument;
    }
    return ErrorMaker{code}("{} ({})", message, absl::StatusCodeToString(code));
  }

  // Advice for a connection that was accepted but failed its handshake. gRPC
  // gives every failed connection the same code, so only its text tells why.
  std::string_view ConnectionHint(std::string_view message) const {
    if (!Mentions(message, "failed to connect") ||
        Mentions(message, "remote host")) {
      return "";
    }
    // Over TLS, an HTTP/1.1 server fails ALPN because it does not offer HTTP/2.
    if (Mentions(message, "http1.x server") || Mentions(message, "ALPN")) {
      return " (that is an HTTP port, and --server takes the gRPC one)";
    }
    return access.tls ? " (it must use TLS, with a certificate for this name "
                        "that the system or --tls-ca trusts)"
                      : " (if it uses TLS, pass --tls or --tls-ca)";
  }

  std::string address;
  Access access;
  std::unique_ptr<v1::Inference::Stub> stub;
};

class GrpcClient::Calls : public RouteCalls {
 public:
  explicit Calls(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  ~Calls() override {
    for (auto& [id, call] : calls_) call.context.TryCancel();
    queue_.Shutdown();
    void* tag = nullptr;
    bool ok = false;
    while (queue_.Next(&tag, &ok)) calls_.erase(static_cast<Call*>(tag)->id);
  }

  void Start(size_t id, const v1::CallRouteRequest& request) override {
    Call& call = calls_[id];
    call.id = id;
    call.reader = connection_->stub->AsyncCallRoute(
        connection_->Authorize(&call.context), request, &queue_);
    call.reader->Finish(&call.response, &call.status, &call);
  }

  std::optional<Ended> Next(std::chrono::milliseconds wait) override {
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + wait) !=
        grpc::CompletionQueue::GOT_EVENT) {
      return std::nullopt;
    }
    Call& call = *static_cast<Call*>(tag);
    Ended ended{call.id, std::move(call.response)};
    if (!call.status.ok()) ended.response = connection_->ToStatus(call.status);
    calls_.erase(ended.id);
    return ended;
  }

 private:
  struct Call {
    size_t id = 0;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncResponseReader<v1::CallRouteResponse>>
        reader;
    v1::CallRouteResponse response;
    grpc::Status status;
  };

  std::shared_ptr<Connection> connection_;
  grpc::CompletionQueue queue_;
  std::unordered_map<size_t, Call> calls_;
};

// Every stream has one operation on the queue at all times, tagged with itself.
class GrpcClient::Target : public LoadTarget {
 public:
  explicit Target(std::shared_ptr<Connection> connection)
      : connection_(std::move(connection)) {}

  ~Target() override {
    for (auto& [request, stream] : streams_) stream.context.TryCancel();
    void* tag = nullptr;
    bool ok = false;
    while (!streams_.empty() && queue_.Next(&tag, &ok)) {
      Advance(*static_cast<Stream*>(tag), ok);
    }
    queue_.Shutdown();
  }

  void Start(int request, const std::vector<TokenId>& prompt,
             int output_tokens) override {
    Stream& stream = streams_[request];
    stream.request = request;
    stream.reader = connection_->stub->PrepareAsyncGenerateStream(
        connection_->Authorize(&stream.context),
        LoadRequest(prompt, output_tokens), &queue_);
    stream.reader->StartCall(&stream);
  }

  std::optional<Event> Next(Clock::time_point deadline) override {
    const std::chrono::system_clock::time_point wall_deadline =
        std::chrono::system_clock::now() + (deadline - Now());
    void* tag = nullptr;
    bool ok = false;
    if (queue_.AsyncNext(&tag, &ok, wall_deadline) !=
        grpc::CompletionQueue::GOT_EVENT) {
      return std::nullopt;
    }
    return Advance(*static_cast<Stream*>(tag), ok);
  }

 private:
  struct Stream {
    int request = 0;
    bool finishing = false;
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncReader<v1::GenerateResponse>> reader;
    v1::GenerateResponse piece;
    grpc::Status status;
  };

  Event Advance(Stream& stream, bool ok) {
    Event event{stream.request};
    if (stream.finishing) {
      event.end = connection_->ToStatus(stream.status);
      streams_.erase(event.request);
    } else if (ok) {
      for (const v1::Choice& choice : stream.piece.choices()) {
        event.tokens += choice.token_ids_size();
      }
      if (stream.piece.has_usage()) {
        event.usage = {stream.piece.usage().completion_tokens(),
                       stream.piece.usage().cached_tokens()};
      }
      stream.reader->Read(&stream.piece, &stream);
    } else {
      stream.finishing = true;
      stream.reader->Finish(&stream.status, &stream);
    }
    return event;
  }

  std::shared_ptr<Connection> connection_;
  grpc::CompletionQueue queue_;
  std::unordered_map<int, Stream> streams_;
};

GrpcClient::GrpcClient(const std::string& address, const Access& access)
    : connection_(std::make_shared<Connection>(address, access)) {}

absl::StatusOr<v1::GetStatusResponse> GrpcClient::GetStatus(
    const std::stop_token& stop) const {
  return connection_->Call(&v1::Inference::Stub::GetStatus,
                           v1::GetStatusRequest(), stop);
}

absl::StatusOr<v1::TokenizeResponse> GrpcClient::Tokenize(
    const v1::TokenizeRequest& request, const std::stop_token& stop) const {
  // It may queue behind other clients' prompts for any length of time.
  return connection_->Call(&v1::Inference::Stub::Tokenize, request, stop,
                           /*timeout=*/std::nullopt);
}

absl::Status GrpcClient::ReleaseSession(const std::string& session_id) const {
  v1::ReleaseSessionRequest request;
  request.set_session_id(session_id);
  return connection_->Call(&v1::Inference::Stub::ReleaseSession, request, {})
      .status();
}

absl::Status GrpcClient::GenerateStream(
    const v1::GenerateRequest& request, const std::stop_token& stop,
    const std::function<absl::Status(const v1::GenerateResponse&)>& on_piece)
    const {
  grpc::ClientContext context;
  const std::stop_callback on_stop(stop, [&context] { context.TryCancel(); });
  const auto reader = connection_->stub->GenerateStream(
      connection_->Authorize(&context), request);
  absl::Status status;
  for (v1::GenerateResponse piece; reader->Read(&piece);) {
    if (status.ok()) status = on_piece(piece);
    if (!status.ok()) context.TryCancel();
  }
  status.Update(connection_->ToStatus(reader->Finish()));
  return status;
}

std::unique_ptr<RouteCalls> GrpcClient::NewCalls() const {
  return std::make_unique<Calls>(connection_);
}

std::unique_ptr<LoadTarget> GrpcClient::NewLoadTarget() const {
  return std::make_unique<Target>(connection_);
}

}  // namespace quire::cli
