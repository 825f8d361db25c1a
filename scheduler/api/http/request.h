#ifndef QUIRE_SCHEDULER_API_HTTP_REQUEST_H_
#define QUIRE_SCHEDULER_API_HTTP_REQUEST_H_

#include <optional>
#include <string>

namespace quire::scheduler::http {

struct Request {
  std::string method;
  std::string target;  // As it was sent: escaped, and with any query.
  std::string id;      // From X-Request-Id, or new. It is safe in a header.
  std::string authorization;
  std::string host;
  // What a browser says of the page that sent it, and of a preflight.
  std::optional<std::string> origin;
  bool has_requested_method = false;
  std::string requested_headers;
  std::string body;
  // Whether its connection came when the server already had all that it takes.
  bool over_connection_limit = false;
};

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_REQUEST_H_
