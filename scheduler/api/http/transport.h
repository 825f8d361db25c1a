#ifndef QUIRE_SCHEDULER_API_HTTP_TRANSPORT_H_
#define QUIRE_SCHEDULER_API_HTTP_TRANSPORT_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "scheduler/api/http/connection.h"
#include "scheduler/api/net/network.h"

namespace quire::scheduler::http {

// An HTTP/1.1 server that knows nothing of routes. Thread-safe.
class Transport {
 public:
  // `handler`, `gate` and `budget` must outlive the transport.
  static absl::StatusOr<std::unique_ptr<Transport>> Start(
      const net::ListenOptions& listen, ConnectionLimits limits,
      Handler& handler, net::Gate& gate, MemoryBudget& budget);

  // Gives open requests a moment to end, and abandons the rest.
  ~Transport();

  // From now on, a connection closes after its next response, so that its
  // client looks for another replica.
  void StartDraining() { connections_.draining = true; }
  // Requests that have begun to arrive and are not yet wholly answered.
  int open_requests() const { return connections_.open_requests; }
  bool alive() const { return listener_->alive(); }
  const std::string& address() const { return listener_->address(); }

 private:
  Transport(const ConnectionLimits& limits, Handler& handler,
            MemoryBudget& budget)
      : connections_{.limits = limits, .handler = handler, .budget = budget} {}

  Connections connections_;
  std::unique_ptr<net::Listener> listener_;
};

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_TRANSPORT_H_
