#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_SERVER_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_SERVER_H_

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/crypto/tls_identity.h"
#include "scheduler/api/api_keys.h"
#include "scheduler/api/grpc/grpc_replies.h"
#include "scheduler/api/grpc/grpc_stream.h"
#include "scheduler/api/net/gate.h"
#include "scheduler/api/origin_policy.h"
#include "scheduler/api/request_path.h"
#include "scheduler/api/router.h"

namespace quire::scheduler {

struct GrpcServerOptions {
  std::string host = "127.0.0.1";
  int port = 0;  // 0 picks a free port.
  ServerFacts facts;
  ApiKeys api_keys;  // Health and reflection need none.
  OriginPolicy origins;
  std::optional<TlsIdentity> tls;
  // When to ask a client to reconnect; its open calls go on. 0 for never.
  double max_connection_age_seconds = 0;
  // How long a client may leave a message unread before its call is cancelled.
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(60);
  std::chrono::milliseconds arrival_period = GrpcLimits().arrival_period;
};

// Serves quire.v1.Inference, with health and reflection, on a fixed number of
// threads. It speaks the protocol itself, on nghttp2, because gRPC's own server
// holds a message of any size before a handler can refuse it. Thread-safe.
class GrpcServer {
 public:
  // Starts as NOT_SERVING. A port in use is an error. `path`, `router`,
  // `budget` and `gate` must outlive the server.
  static absl::StatusOr<std::unique_ptr<GrpcServer>> Start(
      const GrpcServerOptions& options, RequestPath& path, const Router& router,
      MemoryBudget& budget, net::Gate& gate);

  // Gives open calls a moment to end, and cancels the rest.
  virtual ~GrpcServer() = default;

  // Sets what health checks report.
  virtual void SetServing(bool serving) = 0;

  // Generate, GenerateStream and CallRoute calls that are not fully answered.
  virtual int open_generations() const = 0;

  // An answer that has been written may still be crossing a slow link. After
  // ConfirmDelivery, which may be called once, `has_delivered` says whether all
  // that had been written by then has arrived, or never will.
  virtual void ConfirmDelivery() = 0;
  virtual bool has_delivered() const = 0;

  // Whether the port still takes clients. Never blocks.
  virtual bool alive() const = 0;

  // HOST:PORT, with the port that was picked.
  virtual const std::string& address() const = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_SERVER_H_
