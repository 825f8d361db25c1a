#include "scheduler/api/http/cors.h"

#include "fmt/core.h"
#include "scheduler/api/header_text.h"

namespace quire::scheduler::http {

std::string CorsHeaders(const Request& head, const OriginPolicy& policy) {
  // Vary is sent even without an Origin, or a cache could reuse this response
  // for a web page.
  std::string headers = "Vary: Origin\r\n";
  if (!head.origin || !policy.IsListed(*head.origin)) return headers;
  // A listed origin has parsed, and so holds nothing that needs escaping.
  return headers +
         fmt::format(
             "Access-Control-Allow-Origin: {}\r\n"
             "Access-Control-Expose-Headers: X-Request-Id, "
             "Request-Id, X-Ignored-Fields, Retry-After, WWW-Authenticate\r\n",
             *head.origin);
}

bool IsPreflight(const Request& head) {
  return head.method == "OPTIONS" && head.origin && head.has_requested_method;
}

Response PreflightResponse(const Request& head) {
  constexpr size_t kMaxRequestedBytes = 4096;
  // SDKs add headers of their own, and "*" would not cover Authorization.
  const std::string allowed =
      head.requested_headers.empty()
          ? "authorization, content-type, x-api-key"
          : HeaderText(head.requested_headers, kMaxRequestedBytes);
  return {.content_type = "text/plain",
          .headers = fmt::format(
              "Access-Control-Allow-Methods: GET, HEAD, POST, DELETE\r\n"
              "Access-Control-Allow-Headers: {}\r\n"
              "Access-Control-Max-Age: 600\r\n",
              allowed)};
}

}  // namespace quire::scheduler::http
