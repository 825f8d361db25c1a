#include "scheduler/api/grpc/grpc_server.h"

#include <algorithm>
#include <utility>

#include "common/status.h"
#include "scheduler/api/grpc/grpc_connection.h"
#include "scheduler/api/grpc/health_service.h"
#include "scheduler/api/grpc/inference_service.h"
#include "scheduler/api/grpc/reflection_service.h"
#include "scheduler/api/net/network.h"

namespace quire::scheduler {
namespace {

constexpr auto kShutdownGrace = std::chrono::seconds(1);

GrpcLimits LimitsOf(const GrpcServerOptions& options) {
  GrpcLimits limits = {.arrival_period = options.arrival_period,
                       .stall_timeout = options.stall_timeout};
  if (options.max_connection_age_seconds > 0) {
    // A longer age could not be added to a time.
    using Seconds = std::chrono::duration<double>;
    limits.max_connection_age = std::chrono::ceil<GrpcLimits::Duration>(
        std::min<Seconds>(Seconds(options.max_connection_age_seconds),
                          std::chrono::years(10)));
  }
  return limits;
}

class GrpcServerImpl final : public GrpcServer {
 public:
  GrpcServerImpl(const GrpcServerOptions& options, RequestPath& path,
                 const Router& router, MemoryBudget& budget)
      : dispatcher_(budget, router.bulk_work(), options.api_keys,
                    options.origins),
        inference_(
            std::make_shared<InferenceService>(path, router, options.facts)),
        connections_{dispatcher_, LimitsOf(options), options.tls.has_value()} {
    inference_->AddTo(dispatcher_);
    health_->AddTo(dispatcher_);
    AddReflection(dispatcher_);
  }

  ~GrpcServerImpl() override {
    if (!listener_) return;
    health_->SetServing(false);
    AwaitLastCalls();
    listener_->Stop();
    // Iterate over a copy, because each connection removes itself from the set.
    MutexLock lock(connections_.mutex);
    const auto open = connections_.open;
    lock.Unlock();
    for (const auto& connection : open) connection->Close();
  }

  absl::Status Listen(const GrpcServerOptions& options, net::Gate& gate) {
    QUIRE_ASSIGN_OR_RETURN(
        listener_, net::Listener::Start(
                       {.host = options.host,
                        .port = options.port,
                        .dual_stack = true,
                        .tls = options.tls,
                        .alpn = {"h2"},
                        .protocol = "gRPC",
                        .port_flag = "--grpc-port",
                        .connection_bytes = GrpcConnection::kFixedBytes},
                       gate, [this](std::unique_ptr<net::Socket> socket) {
                         GrpcConnection::Start(std::move(socket), connections_);
                       }));
    return absl::OkStatus();
  }

  void SetServing(bool serving) override { health_->SetServing(serving); }

  int open_generations() const override {
    return inference_->open_generations();
  }

  void ConfirmDelivery() override {
    const MutexLock lock(connections_.mutex);
    for (const auto& connection : connections_.open) {
      connection->ConfirmDelivery();
    }
  }

  bool has_delivered() const override { return connections_.unconfirmed == 0; }

  bool alive() const override { return listener_->alive(); }

  const std::string& address() const override { return listener_->address(); }

 private:
  void AwaitLastCalls() {
    const auto deadline = std::chrono::steady_clock::now() + kShutdownGrace;
    const MutexLock lock(connections_.mutex);
    connections_.shutting_down = true;
    for (const auto& connection : connections_.open) connection->ShutDown();
    while (!connections_.open.empty() &&
           connections_.emptied.WaitUntil(connections_.mutex, deadline)) {
    }
  }

  GrpcDispatcher dispatcher_;
  const std::shared_ptr<InferenceService> inference_;
  const std::shared_ptr<HealthService> health_ =
      std::make_shared<HealthService>();
  GrpcConnections connections_;
  std::unique_ptr<net::Listener> listener_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(
    const GrpcServerOptions& options, RequestPath& path, const Router& router,
    MemoryBudget& budget, net::Gate& gate) {
  auto server = std::make_unique<GrpcServerImpl>(options, path, router, budget);
  QUIRE_RETURN_IF_ERROR(server->Listen(options, gate));
  return server;
}

}  // namespace quire::scheduler
