#ifndef QUIRE_SCHEDULER_API_HTTP_REQUEST_H_
#define QUIRE_SCHEDULER_API_HTTP_REQUEST_H_

#include <optional>
#include <string>

#include "common/client_id.h"
#include "scheduler/api/caller.h"

namespace quire::scheduler::http {

struct Request {
  std::string method;
  std::string target;  // As sent: escaped, and with any query.
  std::string id;      // From X-Request-Id, or random. Safe in a header.
  std::string authorization;
  std::string api_key;  // From X-Api-Key.
  std::string host;
  // A browser's Origin and Access-Control-Request-* headers.
  std::optional<std::string> origin;
  bool has_requested_method = false;
  std::string requested_headers;
  std::string body;
  MemoryLease body_memory;
  // Handler::Screen sets this, unless the request needs no key. One without a
  // tenant does not admit its connection, and its body is dropped.
  std::optional<TenantId> tenant;
};

// A refusal by HTTP itself, whose status no absl::StatusCode stands for.
struct HttpError {
  int status = 400;
  std::string message;
};

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_REQUEST_H_
