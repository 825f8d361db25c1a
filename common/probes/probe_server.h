#ifndef QUIRE_COMMON_PROBES_PROBE_SERVER_H_
#define QUIRE_COMMON_PROBES_PROBE_SERVER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace quire {

// Answers GET /health and GET /ready with 200 or 503, for programs that have no
// other use for HTTP. Each connection gets one reply and is then closed.
class ProbeServer {
 public:
  // Both checks are called on the server's own thread.
  struct Checks {
    std::function<bool()> healthy;
    std::function<bool()> ready;
  };

  // Starts the server and logs its address. Port 0 picks a free port. A
  // negative port turns probes off, and the result is then null.
  static absl::StatusOr<std::unique_ptr<ProbeServer>> Start(
      const std::string& host, int port, Checks checks);

  virtual ~ProbeServer() = default;
};

}  // namespace quire

#endif  // QUIRE_COMMON_PROBES_PROBE_SERVER_H_
