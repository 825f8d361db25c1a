#include "scheduler/api/http/http_server.h"

#include "common/status.h"
#include "scheduler/api/http/routes.h"
#include "scheduler/api/http/transport.h"

namespace quire::scheduler {
namespace {

class HttpServerImpl final : public HttpServer {
 public:
  HttpServerImpl(const HttpServerOptions& options, RequestPath& path)
      : routes_(options, path) {}

  absl::Status Listen(const HttpServerOptions& options) {
    QUIRE_ASSIGN_OR_RETURN(
        transport_,
        http::Transport::Start(
            {.host = options.host, .port = options.port, .tls = options.tls},
            {.max_connections = static_cast<size_t>(options.max_connections),
             .stall_timeout = options.stall_timeout},
            routes_));
    return absl::OkStatus();
  }

  void SetServing(bool serving) override { routes_.SetServing(serving); }
  void StartDraining() override { transport_->StartDraining(); }
  int open_requests() const override { return transport_->open_requests(); }
  const std::string& address() const override { return transport_->address(); }

 private:
  http::Routes routes_;
  std::unique_ptr<http::Transport> transport_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const HttpServerOptions& options, RequestPath& path) {
  auto server = std::make_unique<HttpServerImpl>(options, path);
  QUIRE_RETURN_IF_ERROR(server->Listen(options));
  return server;
}

}  // namespace quire::scheduler
