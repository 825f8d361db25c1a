#include "scheduler/api/grpc/grpc_server.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "common/error_details.h"
#include "common/escape.h"
#include "common/mutex.h"
#include "common/status.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/resource_quota.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "proto/support/server_credentials.h"
#include "quire/v1/inference.grpc.pb.h"
#include "scheduler/api/grpc/grpc_calls.h"
#include "scheduler/api/listen_address.h"
#include "scheduler/api/public_ids.h"

namespace quire::scheduler {
namespace {

using Context = grpc::CallbackServerContext;
using Buffer = grpc::ByteBuffer;
using WriteReactor = grpc::ServerWriteReactor<Buffer>;
using Inference = v1::Inference;
using HealthRpcs = grpc::health::v1::Health;

constexpr int kMaxRequestBytes = 16 << 20;
constexpr size_t kMaxQuotedBytes = 200;
// Reflection, which needs no key, holds a thread for each open call.
constexpr int kMaxReflectionThreads = 16;
constexpr auto kShutdownGrace = std::chrono::seconds(1);

// A callback that answers `call` with its argument.
template <typename Serializer>
auto Answering(const std::shared_ptr<UnaryCall>& call, Serializer serialize) {
  return [call, serialize = std::move(serialize)](const auto& result) {
    call->Answer(result.ok() ? serialize(*result) : result.status());
  };
}

std::optional<std::string_view> MetadataOf(const Context& context,
                                           const char* key) {
  const auto& metadata = context.client_metadata();
  const auto found = metadata.find(key);
  if (found == metadata.end()) return std::nullopt;
  return std::string_view(found->second.data(), found->second.size());
}

// Returns the call's request id, and sends it back as trailing metadata.
// Initial metadata would stop a client from retrying a refused call.
std::string AssignRequestId(Context& context) {
  constexpr char kKey[] = "x-request-id";
  std::string id = PublicRequestId(MetadataOf(context, kKey).value_or(""));
  context.AddTrailingMetadata(kKey, id);
  return id;
}

using RawInference = Inference::WithRawCallbackMethod_Generate<
    Inference::WithRawCallbackMethod_GenerateStream<
        Inference::WithRawCallbackMethod_Tokenize<
            Inference::WithRawCallbackMethod_Detokenize<
                Inference::WithRawCallbackMethod_ReleaseSession<
                    Inference::WithRawCallbackMethod_GetStatus<
                        Inference::WithRawCallbackMethod_CallRoute<
                            Inference::Service>>>>>>>;

class InferenceService final : public RawInference {
 public:
  InferenceService(RequestPath& path, const Router& router,
                   MemoryBudget& budget, StallWatchdog& watchdog,
                   const GrpcServerOptions& options)
      : path_(path),
        router_(router),
        budget_(budget),
        watchdog_(watchdog),
        api_keys_(options.api_keys),
        origins_(options.origins),
        facts_(options.facts) {}

  int open_generations() const { return open_generations_; }

  grpc::ServerUnaryReactor* Generate(Context* context, const Buffer* request,
                                     Buffer* response) override {
    const std::string id = AssignRequestId(*context);
    const auto call = UnaryCall::Start(context, watchdog_, response);
    StartGenerating(*context, *request, id, /*stream=*/false, *call,
                    Answering(call, ReplySerializer(id)));
    return call.get();
  }

  WriteReactor* GenerateStream(Context* context,
                               const Buffer* request) override {
    const std::string id = AssignRequestId(*context);
    const auto call = StreamCall<Reply>::Start(
        context, watchdog_, ReplySerializer(id),
        [](Reply& earlier, Reply later) { earlier.Append(std::move(later)); });
    StartGenerating(*context, *request, id, /*stream=*/true, *call,
                    [call](absl::StatusOr<Reply> piece) {
                      if (!piece.ok()) return call->Fail(piece.status());
                      const bool is_last = piece->usage.has_value();
                      call->Send(*std::move(piece), is_last);
                    });
    return call.get();
  }

  grpc::ServerUnaryReactor* Tokenize(Context* context, const Buffer* request,
                                     Buffer* response) override {
    AssignRequestId(*context);
    const auto call = UnaryCall::Start(context, watchdog_, response);
    if (auto parsed = Read(*context, *request, ParseTokenizeRequest);
        parsed.ok()) {
      path_.Tokenize(CallerOf(*context), std::move(parsed->prompt),
                     parsed->add_special_tokens,
                     Answering(call, SerializeTokens));
    } else {
      call->Fail(parsed.status());
    }
    return call.get();
  }

  grpc::ServerUnaryReactor* Detokenize(Context* context, const Buffer* request,
                                       Buffer* response) override {
    AssignRequestId(*context);
    const auto call = UnaryCall::Start(context, watchdog_, response);
    if (auto parsed = Read(*context, *request, ParseDetokenizeRequest);
        parsed.ok()) {
      path_.Detokenize(CallerOf(*context), std::move(parsed->tokens),
                       parsed->skip_special_tokens,
                       Answering(call, SerializeText));
    } else {
      call->Fail(parsed.status());
    }
    return call.get();
  }

  grpc::ServerUnaryReactor* ReleaseSession(Context* context,
                                           const Buffer* request,
                                           Buffer* response) override {
    AssignRequestId(*context);
    const auto call = UnaryCall::Start(context, watchdog_, response);
    if (auto id = Read(*context, *request, ParseReleaseSessionRequest);
        id.ok()) {
      path_.ReleaseSession(
          *CallerOf(*context), *id, [call](const absl::Status& status) {
            // The response has no fields, and so no bytes.
            call->Answer(status.ok() ? Serialized(std::string()) : status);
          });
    } else {
      call->Fail(id.status());
    }
    return call.get();
  }

  grpc::ServerUnaryReactor* GetStatus(Context* context,
                                      const Buffer* /*request*/,
                                      Buffer* response) override {
    AssignRequestId(*context);
    const auto call = UnaryCall::Start(context, watchdog_, response);
    const absl::Status allowed = CheckAccess(*context);
    call->Answer(allowed.ok() ? SerializeStatus(path_.GetStatus(), facts_)
                              : allowed);
    return call.get();
  }

  grpc::ServerUnaryReactor* CallRoute(Context* context, const Buffer* request,
                                      Buffer* response) override {
    const std::string id = AssignRequestId(*context);
    const auto call = UnaryCall::Start(context, watchdog_, response);
    auto parsed = Read(*context, *request, ParseCallRouteRequest);
    CheckFingerprint(parsed);
    const Route* const route =
        parsed.ok() ? router_.Find(parsed->route) : nullptr;
    if (route == nullptr || route->method != "POST") {
      if (parsed.ok()) {
        parsed = InvalidField("route",
                              "is {}; it must be a path that takes POST, such "
                              "as /v1/chat/completions",
                              Quoted(parsed->route.substr(0, kMaxQuotedBytes)));
      }
      path_.CountRefusal(id, parsed.status());
      call->Fail(parsed.status());
      return call.get();
    }
    // The call owns the exchange, so the exchange must not own the call.
    const auto exchange = std::make_shared<Exchange>(
        CallerOf(*context),
        [weak_call = std::weak_ptr(call), id](Response answer) {
          if (const auto open = weak_call.lock()) {
            open->Answer(SerializeResponse(std::move(answer), id));
          }
        });
    ++open_generations_;
    call->set_on_cancel(
        [exchange](const absl::Status& why) { exchange->Detach(why); });
    call->set_on_done([this, exchange] {
      exchange->Detach();
      --open_generations_;
    });
    parsed->call.request_id = id;
    parsed->call.exchange = exchange;
    router_.Dispatch(*route, std::move(parsed->call));
    return call.get();
  }

 private:
  StreamCall<Reply>::Serializer ReplySerializer(const std::string& id) const {
    return [this, id](const Reply& reply) {
      return SerializeReply(reply, id, path_);
    };
  }

  absl::Status CheckAccess(const Context& context) const {
    // Over TLS a browser speaks HTTP/2, and so a page can post to this port.
    if (const auto origin = MetadataOf(context, "origin")) {
      QUIRE_RETURN_IF_ERROR(origins_.Check(*origin, /*host=*/""));
    }
    return TenantOf(context).status();
  }

  absl::StatusOr<TenantId> TenantOf(const Context& context) const {
    return api_keys_.Check(MetadataOf(context, "authorization").value_or(""));
  }

  std::shared_ptr<Caller> CallerOf(const Context& context) const {
    return std::make_shared<Caller>(
        budget_, ClientId{TenantOf(context).value_or(0),
                          std::hash<std::string>()(context.peer())});
  }

  // Parses a request, but only once its sender has been authenticated.
  template <typename T>
  absl::StatusOr<T> Read(Context& context, const Buffer& request,
                         absl::StatusOr<T> (*parse)(const std::string&,
                                                    UnknownFields&)) const {
    QUIRE_RETURN_IF_ERROR(CheckAccess(context));
    UnknownFields unknown;
    absl::StatusOr<T> parsed = parse(ToBytes(request), unknown);
    if (!unknown.empty()) {
      context.AddTrailingMetadata("x-ignored-fields",
                                  path_.ignored_fields().Report(unknown));
    }
    return parsed;
  }

  // Replaces a request that is meant for another server with an error.
  template <typename T>
  void CheckFingerprint(absl::StatusOr<T>& request) const {
    if (request.ok() && !request->fingerprint.empty() &&
        request->fingerprint != Fingerprint(path_.GetStatus(), facts_)) {
      request = Unavailable(
          "fingerprint is not this server's: it has another model or other "
          "settings, or is still loading");
    }
  }

  template <typename CallType>
  void StartGenerating(Context& context, const Buffer& request,
                       const std::string& public_id, bool stream,
                       CallType& call, RequestPath::Callback<Reply> on_reply) {
    auto parsed = Read(context, request, ParseGenerateRequest);
    CheckFingerprint(parsed);
    if (!parsed.ok()) {
      path_.CountRefusal(public_id, parsed.status());
      return call.Fail(parsed.status());
    }
    ++open_generations_;
    call.set_on_done([this] { --open_generations_; });
    parsed->stream = stream;
    parsed->public_id = public_id;
    const RequestId id = path_.Generate(CallerOf(context), *std::move(parsed),
                                        std::move(on_reply));
    call.set_on_cancel(
        [this, id](const absl::Status& why) { path_.Cancel(id, why); });
  }

  RequestPath& path_;
  const Router& router_;
  MemoryBudget& budget_;
  StallWatchdog& watchdog_;
  const ApiKeys api_keys_;
  const OriginPolicy origins_;
  const ServerFacts facts_;
  std::atomic<int> open_generations_ = 0;
};

class HealthService final
    : public HealthRpcs::WithRawCallbackMethod_Check<
          HealthRpcs::WithRawCallbackMethod_Watch<HealthRpcs::Service>> {
 public:
  explicit HealthService(StallWatchdog& watchdog) : watchdog_(watchdog) {}

  void Set(Health health) {
    const MutexLock lock(mutex_);
    if (std::exchange(health_, health) == health) return;
    for (const auto& [key, call] : watchers_) call->Send(health, false);
  }

  grpc::ServerUnaryReactor* Check(Context* context, const Buffer* request,
                                  Buffer* response) override {
    const auto call = UnaryCall::Start(context, watchdog_, response);
    const absl::Status known = CheckService(*request);
    const MutexLock lock(mutex_);
    call->Answer(known.ok() ? SerializeHealth(health_) : known);
    return call.get();
  }

  WriteReactor* Watch(Context* context, const Buffer* request) override {
    const auto call =
        Watcher::Start(context, watchdog_, SerializeHealth,
                       [](Health& earlier, Health later) { earlier = later; });
    const absl::Status known = CheckService(*request);
    if (known.ok()) {
      call->set_on_cancel([this, key = call.get()](const absl::Status&) {
        const MutexLock lock(mutex_);
        watchers_.erase(key);
      });
      const MutexLock lock(mutex_);
      watchers_.emplace(call.get(), call);
      call->Send(health_, false);
    } else if (absl::IsNotFound(known)) {
      call->Send(Health::kUnknownService, false);
    } else {
      call->Fail(known);
    }
    return call.get();
  }

 private:
  using Watcher = StreamCall<Health>;

  static absl::Status CheckService(const Buffer& request) {
    QUIRE_ASSIGN_OR_RETURN(const std::string name,
                           ParseHealthRequest(ToBytes(request)));
    if (name.empty() || name == Inference::service_full_name()) {
      return absl::OkStatus();
    }
    return NotFound("service must be empty or {}",
                    Inference::service_full_name());
  }

  StallWatchdog& watchdog_;
  Mutex mutex_;
  Health health_ ABSL_GUARDED_BY(mutex_) = Health::kNotServing;
  std::unordered_map<const Watcher*, std::shared_ptr<Watcher>> watchers_
      ABSL_GUARDED_BY(mutex_);
};

void LimitConnectionAge(double seconds, grpc::ServerBuilder& builder) {
  constexpr int kForever = std::numeric_limits<int>::max();
  const double milliseconds =
      std::min<double>(std::ceil(seconds * 1000), kForever);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS,
                             static_cast<int>(milliseconds));
  // The aim is to spread new calls over replicas, never to cut an answer short.
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, kForever);
}

class GrpcServerImpl final : public GrpcServer {
 public:
  GrpcServerImpl(const GrpcServerOptions& options, RequestPath& path,
                 const Router& router, MemoryBudget& budget)
      : watchdog_(options.stall_timeout),
        inference_(path, router, budget, watchdog_, options),
        health_(watchdog_) {}

  ~GrpcServerImpl() override {
    health_.Set(Health::kNotServing);
    if (server_) {
      server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
    }
  }

  absl::Status Listen(const GrpcServerOptions& options) {
    const std::string wanted = JoinHostPort(options.host, options.port);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    int bound_port = 0;
    builder.AddListeningPort(wanted, CredentialsOf(options.tls), &bound_port);
    builder.SetMaxReceiveMessageSize(kMaxRequestBytes);
    // Set no memory quota: gRPC would meet it by ending other clients' calls.
    builder.SetResourceQuota(
        grpc::ResourceQuota().SetMaxThreads(kMaxReflectionThreads));
    // By default two servers would share a port, and its clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    // By default a client that pings through a long quiet call is dropped.
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
    builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
    if (options.max_connection_age_seconds > 0) {
      LimitConnectionAge(options.max_connection_age_seconds, builder);
    }
    builder.RegisterService(&inference_);
    builder.RegisterService(&health_);
    server_ = builder.BuildAndStart();
    if (!server_) {
      return Unavailable(
          "cannot listen on {}: the port is in use, or the address is not this "
          "host's (--host, --grpc-port)",
          wanted);
    }
    address_ = JoinHostPort(options.host, bound_port);
    return absl::OkStatus();
  }

  void SetServing(bool serving) override {
    health_.Set(serving ? Health::kServing : Health::kNotServing);
  }

  int open_generations() const override {
    return inference_.open_generations();
  }

  const std::string& address() const override { return address_; }

 private:
  StallWatchdog watchdog_;
  InferenceService inference_;
  HealthService health_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    const GrpcServerOptions& options, RequestPath& path, const Router& router,
    MemoryBudget& budget) {
  auto server = std::make_unique<GrpcServerImpl>(options, path, router, budget);
  QUIRE_RETURN_IF_ERROR(server->Listen(options));
  return server;
}

}  // namespace quire::scheduler
