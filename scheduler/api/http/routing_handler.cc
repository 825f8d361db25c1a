#include "scheduler/api/http/routing_handler.h"

#include <array>
#include <atomic>
#include <charconv>
#include <utility>

#include "common/status.h"
#include "scheduler/api/http/cors.h"
#include "scheduler/api/http/transport.h"
#include "scheduler/api/openai/errors.h"
#include "scheduler/engine/metrics/metrics.h"

namespace quire::scheduler {
namespace {

using http::Request;
// An error that belongs to no dialect has OpenAI's shape.
using openai::ErrorResponse;

constexpr size_t kMaxQuotedBytes = 200;

// Strips the query, and the scheme and host that a proxy's client sends.
std::string_view PathOf(std::string_view target) {
  target = target.substr(0, target.find('?'));
  const size_t scheme_end = target.find("://");
  if (target.starts_with('/') || scheme_end == std::string_view::npos) {
    return target;
  }
  const size_t start = target.find('/', scheme_end + 3);
  return start == std::string_view::npos ? "/" : target.substr(start);
}

// Decodes %XX. A '%' without two hex digits stands for itself.
std::string Unescaped(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    unsigned char byte = 0;
    const char* const digits = text.data() + i + 1;
    const bool is_escape =
        text[i] == '%' && i + 2 < text.size() &&
        std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    plain += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return plain;
}

Route Probe(std::string_view path, std::function<Response()> respond) {
  return {"GET", path, Route::Kind::kProbe,
          [respond = std::move(respond)](const RouteCall& call) {
            call.exchange->Respond(respond());
          }};
}

// Checks a request's origin, method and key, and then answers it as a probe or
// passes it to the router. Thread-safe.
class RoutingHandler final : public http::Handler {
 public:
  RoutingHandler(HttpServerOptions options, RequestPath& path,
                 const Router& router)
      : options_(std::move(options)), path_(path), router_(router) {}

  void SetServing(bool serving) { serving_ = serving; }

  std::string HeadersFor(const Request& head) const override {
    return fmt::format("X-Request-Id: {}\r\n{}", head.id,
                       CorsHeaders(head, options_.origins));
  }

  std::optional<Response> Screen(const Request& head) override {
    const std::string_view path = PathOf(head.target);
    const Route* const route = Find(path);
    const bool is_probe =
        route != nullptr && route->kind == Route::Kind::kProbe;
    const auto refuse = [&](const absl::Status& error) {
      return route != nullptr && !is_probe && head.method == route->method
                 ? router_.Refuse(*route, head.id, error)
                 : ErrorResponse(error);
    };
    if (head.origin) {
      const absl::Status allowed =
          options_.origins.Check(*head.origin, head.host);
      if (!allowed.ok()) return refuse(allowed);
      // A preflight passes for any path, so that the page can read the 404.
      if (IsPreflight(head)) return PreflightResponse(head);
    }
    if (route == nullptr) {
      return ErrorResponse(NotFound(
          "there is no page {}; the API has /v1/models, /v1/completions and "
          "/v1/chat/completions",
          path.substr(0, kMaxQuotedBytes)));
    }
    const bool is_get = route->method == "GET";
    if (head.method != route->method && !(is_get && head.method == "HEAD")) {
      const std::string_view allowed = is_get ? "GET, HEAD" : route->method;
      Response refusal = ErrorResponse(
          405, fmt::format("{} takes only {}", route->path, allowed));
      refusal.headers = fmt::format("Allow: {}\r\n", allowed);
      return refusal;
    }
    if (is_probe) return std::nullopt;

    absl::Status status = options_.api_key.Check(head.authorization);
    if (head.over_connection_limit) {
      status.Update(Unavailable(
          "the server has too many connections (--max-connections)"));
    }
    if (status.ok()) return std::nullopt;
    return refuse(status);
  }

  void Handle(Request request, std::shared_ptr<Exchange> exchange) override {
    const std::string_view path = PathOf(request.target);
    const Route& route = *Find(path);  // Screen has refused any other path.
    router_.Dispatch(route,
                     {.resource_id = Unescaped(path.substr(route.path.size())),
                      .request_id = std::move(request.id),
                      .body = std::move(request.body),
                      .exchange = std::move(exchange)});
  }

 private:
  const Route* Find(std::string_view path) const {
    for (const Route& probe : probes_) {
      if (path == probe.path) return &probe;
    }
    return router_.Find(path);
  }

  Response Readiness() const {
    if (serving_ && path_.ready()) return {.body = R"({"status":"ready"})"};
    return ErrorResponse(
        Unavailable("the server is loading, draining or without its workers"));
  }

  Response Scrape() const {
    return {.body = options_.scrape(), .content_type = kScrapeContentType};
  }

  const HttpServerOptions options_;
  RequestPath& path_;
  const Router& router_;
  std::atomic<bool> serving_ = false;
  const std::array<Route, 3> probes_ = {
      Probe("/health",
            [] { return Response{.body = R"({"status":"alive"})"}; }),
      Probe("/ready", [this] { return Readiness(); }),
      Probe("/metrics", [this] { return Scrape(); })};
};

class HttpServerImpl final : public HttpServer {
 public:
  HttpServerImpl(const HttpServerOptions& options, RequestPath& path,
                 const Router& router)
      : handler_(options, path, router) {}

  absl::Status Listen(const HttpServerOptions& options) {
    QUIRE_ASSIGN_OR_RETURN(
        transport_,
        http::Transport::Start(
            {.host = options.host, .port = options.port, .tls = options.tls},
            {.max_connections = static_cast<size_t>(options.max_connections),
             .stall_timeout = options.stall_timeout},
            handler_));
    return absl::OkStatus();
  }

  void SetServing(bool serving) override { handler_.SetServing(serving); }
  void StartDraining() override { transport_->StartDraining(); }
  int open_requests() const override { return transport_->open_requests(); }
  const std::string& address() const override { return transport_->address(); }

 private:
  RoutingHandler handler_;
  std::unique_ptr<http::Transport> transport_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HttpServer>> HttpServer::Start(
    const HttpServerOptions& options, RequestPath& path, const Router& router) {
  auto server = std::make_unique<HttpServerImpl>(options, path, router);
  QUIRE_RETURN_IF_ERROR(server->Listen(options));
  return server;
}

}  // namespace quire::scheduler
