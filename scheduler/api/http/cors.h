// The headers with which a browser lets a page of another origin use the API,
// as the Fetch standard defines them. Each line ends with its CRLF.

#ifndef QUIRE_SCHEDULER_API_HTTP_CORS_H_
#define QUIRE_SCHEDULER_API_HTTP_CORS_H_

#include <string>

#include "scheduler/api/exchange.h"
#include "scheduler/api/http/request.h"
#include "scheduler/api/origin_policy.h"

namespace quire::scheduler::http {

// For every response, errors and streams included.
std::string CorsHeaders(const Request& head, const OriginPolicy& policy);

// Whether a browser is asking permission to send a request. A preflight never
// carries the API key.
bool IsPreflight(const Request& head);
Response PreflightResponse(const Request& head);

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_CORS_H_
