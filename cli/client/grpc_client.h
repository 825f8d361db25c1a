#ifndef QUIRE_CLI_CLIENT_GRPC_CLIENT_H_
#define QUIRE_CLI_CLIENT_GRPC_CLIENT_H_

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "cli/client/access.h"
#include "cli/client/load_target.h"
#include "quire/v1/inference.pb.h"

namespace quire::cli {

// Many CallRoute RPCs at once, on one thread. Destroying it cancels them.
class RouteCalls {
 public:
  struct Ended {
    size_t id = 0;
    absl::StatusOr<v1::CallRouteResponse> response;
  };

  virtual ~RouteCalls() = default;

  // No open call may have this id.
  virtual void Start(size_t id, const v1::CallRouteRequest& request) = 0;

  // The next call to end, or nothing if none does in that time.
  virtual std::optional<Ended> Next(std::chrono::milliseconds wait) = 0;
};

// A connection to a server's public API. This header keeps gRPC's, which are
// slow to compile, out of its users. Errors keep the server's code, and say
// what to do where they can, except that RESOURCE_EXHAUSTED is kept only for an
// overload, which is worth retrying. Thread-safe.
class GrpcClient {
 public:
  // Connects on the first call.
  GrpcClient(const std::string& address, const Access& access);

  absl::StatusOr<v1::GetStatusResponse> GetStatus(
      const std::stop_token& stop = {}) const;

  absl::StatusOr<v1::TokenizeResponse> Tokenize(
      const v1::TokenizeRequest& request, const std::stop_token& stop) const;

  absl::Status ReleaseSession(const std::string& session_id) const;

  // An error from `on_piece` cancels the request, and is returned.
  absl::Status GenerateStream(
      const v1::GenerateRequest& request, const std::stop_token& stop,
      const std::function<absl::Status(const v1::GenerateResponse&)>& on_piece)
      const;

  std::unique_ptr<RouteCalls> NewCalls() const;
  std::unique_ptr<LoadTarget> NewLoadTarget() const;

 private:
  struct Connection;
  class Calls;
  class Target;

  std::shared_ptr<Connection> connection_;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_CLIENT_GRPC_CLIENT_H_
