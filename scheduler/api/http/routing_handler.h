#ifndef QUIRE_SCHEDULER_API_HTTP_ROUTING_HANDLER_H_
#define QUIRE_SCHEDULER_API_HTTP_ROUTING_HANDLER_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "scheduler/api/api_keys.h"
#include "scheduler/api/http/connection.h"
#include "scheduler/api/origin_policy.h"
#include "scheduler/api/router.h"

namespace quire::scheduler::http {

// Checks a request's origin, method and key, and then passes it to the router.
// An error that belongs to no dialect has OpenAI's shape. Thread-safe.
class RoutingHandler final : public Handler {
 public:
  // `router` must outlive the handler.
  RoutingHandler(const Router& router, ApiKeys api_keys, OriginPolicy origins)
      : router_(router),
        api_keys_(std::move(api_keys)),
        origins_(std::move(origins)) {}

  std::string HeadersFor(const Request& head) const override;
  std::optional<Response> Screen(Request& head) override;
  Response Refuse(const Request& head,
                  const absl::Status& error) const override;
  Response Refuse(const Request& head, const HttpError& error) const override;
  void Handle(Request request, std::shared_ptr<Exchange> exchange) override;

 private:
  const Router& router_;
  const ApiKeys api_keys_;
  const OriginPolicy origins_;
};

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_ROUTING_HANDLER_H_
