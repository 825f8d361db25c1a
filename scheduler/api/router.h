// Where transports meet dialects. A dialect, such as openai/, adds routes that
// read a JSON body and answer through an Exchange. A transport (http/, or the
// CallRoute RPC in grpc/) checks who is asking, and dispatches to those routes.

#ifndef QUIRE_SCHEDULER_API_ROUTER_H_
#define QUIRE_SCHEDULER_API_ROUTER_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/task_queue.h"
#include "scheduler/api/exchange.h"
#include "scheduler/api/request_path.h"

namespace quire::scheduler {

// One request to a route.
struct RouteCall {
  // Frees `body` and `defaults`, with their lease.
  void FreeBody();

  std::string resource_id;  // The rest of the path, if the route takes an id.
  std::string request_id;
  std::string body;
  MemoryLease body_memory;  // Counts `body` and `defaults`.
  // A JSON object of values for the fields that `body` leaves unset, or empty.
  std::string defaults;
  std::shared_ptr<Exchange> exchange;
  bool chat_logprobs = false;  // As in quire.v1.CallRouteRequest.
};

struct Route {
  enum class Kind {
    kProbe,  // Needs no key, and is answered beyond the limit on connections.
    kQuery,
    kGeneration,  // A refusal is counted and logged, like any other ending.
  };

  std::string_view method;
  std::string_view path;  // If the path ends with a slash, an id follows it.
  Kind kind = Kind::kQuery;
  // Starts on the answer, and must not block.
  std::function<void(RouteCall&)> answer;
  // Writes an error in the shape that the route's dialect gives errors.
  Response (*error_response)(const absl::Status&) = nullptr;
  // The same, for an error in HTTP itself. If null, the shape is OpenAI's.
  Response (*http_error_response)(int status,
                                  std::string_view message) = nullptr;
};

// The routes of every dialect. Thread-safe once they have all been added.
class Router {
 public:
  // `path` must outlive the router.
  explicit Router(RequestPath& path);
  // An unfinished reply may keep the queue alive, but must not use it again.
  ~Router() { bulk_work_->Close(); }

  void Add(Route route) { routes_.push_back(std::move(route)); }

  // Returns null if no route has this path.
  const Route* Find(std::string_view path) const;

  // Answers `call`. Only a tiny body is read on the calling thread.
  void Dispatch(const Route& route, RouteCall call) const;

  // The response to a request that is turned away before its route sees it.
  Response Refuse(const Route& route, const std::string& request_id,
                  TenantId tenant, const absl::Status& error) const;

  // For work that would hold up other clients on a transport's thread.
  const std::shared_ptr<TaskQueue>& bulk_work() const { return bulk_work_; }

 private:
  RequestPath& path_;
  std::vector<Route> routes_;
  const std::shared_ptr<TaskQueue> bulk_work_;
  // Ordinary bodies must not wait for bulk work. Its tasks use the fields
  // above.
  mutable TaskQueue short_bodies_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_ROUTER_H_
