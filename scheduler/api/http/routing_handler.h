#ifndef QUIRE_SCHEDULER_API_HTTP_ROUTING_HANDLER_H_
#define QUIRE_SCHEDULER_API_HTTP_ROUTING_HANDLER_H_

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/crypto/tls_identity.h"
#include "scheduler/api/api_key.h"
#include "scheduler/api/origin_policy.h"
#include "scheduler/api/request_path.h"
#include "scheduler/api/router.h"

namespace quire::scheduler {

struct HttpServerOptions {
  std::string host = "127.0.0.1";
  int port = 0;  // 0 picks a free port.
  int max_connections = 16384;
  // How long a client may take none of the bytes that wait for it.
  std::chrono::milliseconds stall_timeout = std::chrono::seconds(60);
  ApiKey api_key;  // Probes and /metrics need none.
  OriginPolicy origins;
  std::optional<TlsIdentity> tls;
  // Returns the body of /metrics. Runs on an event loop, so it must not block.
  std::function<std::string()> scrape;
};

// Serves a router's routes, the probes and /metrics, on a fixed number of
// threads. Thread-safe.
class HttpServer {
 public:
  // Starts as not ready. A port in use is an error. `path` and `router` must
  // outlive the server.
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(
      const HttpServerOptions& options, RequestPath& path,
      const Router& router);

  // Gives open responses a moment to be written, and closes the rest.
  virtual ~HttpServer() = default;

  // Sets what /ready reports.
  virtual void SetServing(bool serving) = 0;

  // From now on, a connection closes after its next response, so that its
  // client looks for another replica.
  virtual void StartDraining() = 0;

  // Requests that have begun to arrive and are not yet wholly answered.
  virtual int open_requests() const = 0;

  // HOST:PORT, with the port that was picked.
  virtual const std::string& address() const = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_HTTP_ROUTING_HANDLER_H_
