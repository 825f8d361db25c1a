#ifndef QUIRE_SCHEDULER_API_HTTP_REQUEST_H_
#define QUIRE_SCHEDULER_API_HTTP_REQUEST_H_

#include <optional>
#include <string>

#include "common/client_id.h"

namespace quire::scheduler::http {

struct Request {
  std::string method;
  std::string target;  // As sent: escaped, and with any query.
  std::string id;      // From X-Request-Id, or random. Safe in a header.
  std::string authorization;
  std::string host;
  // A browser's Origin and Access-Control-Request-* headers.
  std::optional<std::string> origin;
  bool has_requested_method = false;
  std::string requested_headers;
  std::string body;
  TenantId tenant = 0;  // Set by Handler::Screen.
  // Whether the connection was accepted beyond --max-connections.
  bool over_connection_limit = false;
};

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_REQUEST_H_
