#include "scheduler/api/http/routing_handler.h"

#include <charconv>

#include "common/status.h"
#include "scheduler/api/http/cors.h"
#include "scheduler/api/openai/errors.h"

namespace quire::scheduler::http {
namespace {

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

}  // namespace

std::string RoutingHandler::HeadersFor(const Request& head) const {
  // OpenAI's SDKs read the first header, and Anthropic's the second.
  return fmt::format("X-Request-Id: {0}\r\nRequest-Id: {0}\r\n{1}", head.id,
                     CorsHeaders(head, origins_));
}

std::optional<Response> RoutingHandler::Screen(Request& head) {
  const std::string_view path = PathOf(head.target);
  const Route* const route = router_.Find(path);
  if (head.origin) {
    const absl::Status allowed = origins_.Check(*head.origin, head.host);
    if (!allowed.ok()) return Refuse(head, allowed);
    // A preflight passes for any path, so that the page can read the 404.
    if (IsPreflight(head)) return PreflightResponse(head);
  }
  if (route == nullptr) {
    return ErrorResponse(NotFound(
        "there is no page {}; the API has /v1/models, /v1/completions, "
        "/v1/chat/completions, /v1/responses and /v1/messages",
        path.substr(0, kMaxQuotedBytes)));
  }
  const bool is_get = route->method == "GET";
  if (head.method != route->method && !(is_get && head.method == "HEAD")) {
    const std::string_view allowed = is_get ? "GET, HEAD" : route->method;
    Response refusal = Refuse(
        head,
        HttpError{405, fmt::format("{} takes only {}", route->path, allowed)});
    refusal.headers = fmt::format("Allow: {}\r\n", allowed);
    return refusal;
  }
  if (route->kind == Route::Kind::kProbe) return std::nullopt;

  const absl::StatusOr<TenantId> tenant =
      api_keys_.Check(head.authorization, head.api_key);
  if (!tenant.ok()) return Refuse(head, tenant.status());
  head.tenant = *tenant;
  return std::nullopt;
}

Response RoutingHandler::Refuse(const Request& head,
                                const absl::Status& error) const {
  const Route* const route = router_.Find(PathOf(head.target));
  return route != nullptr && head.method == route->method
             ? router_.Refuse(*route, head.id, head.tenant.value_or(0), error)
             : ErrorResponse(error);
}

Response RoutingHandler::Refuse(const Request& head,
                                const HttpError& error) const {
  const Route* const route = router_.Find(PathOf(head.target));
  return route != nullptr && route->http_error_response != nullptr
             ? route->http_error_response(error.status, error.message)
             : Handler::Refuse(head, error);
}

void RoutingHandler::Handle(Request request,
                            std::shared_ptr<Exchange> exchange) {
  const std::string_view path = PathOf(request.target);
  const Route& route = *router_.Find(path);  // Screen refused any other path.
  router_.Dispatch(route,
                   {.resource_id = Unescaped(path.substr(route.path.size())),
                    .request_id = std::move(request.id),
                    .body = std::move(request.body),
                    .body_memory = std::move(request.body_memory),
                    .exchange = std::move(exchange)});
}

}  // namespace quire::scheduler::http
