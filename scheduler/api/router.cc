#include "scheduler/api/router.h"

namespace quire::scheduler {
namespace {

// At worst, a body of the first size takes about a millisecond to read, and one
// of the second some tens.
constexpr size_t kTinyBodyBytes = size_t{4} << 10;
constexpr size_t kShortBodyBytes = size_t{256} << 10;

}  // namespace

void RouteCall::FreeBody() {
  std::string().swap(body);
  std::string().swap(defaults);
  body_memory = MemoryLease();
}

Router::Router(RequestPath& path)
    : path_(path), bulk_work_(std::make_shared<TaskQueue>()) {}

const Route* Router::Find(std::string_view path) const {
  for (const Route& route : routes_) {
    const bool takes_id = route.path.ends_with('/');
    if (path.starts_with(route.path) &&
        (path.size() > route.path.size()) == takes_id) {
      return &route;
    }
  }
  return nullptr;
}

void Router::Dispatch(const Route& route, RouteCall call) const {
  const size_t bytes = call.body.size() + call.defaults.size();
  if (bytes <= kTinyBodyBytes || route.method != "POST") {
    return route.answer(call);
  }
  const ClientId client = call.exchange->caller()->client();
  TaskQueue& queue = bytes <= kShortBodyBytes ? short_bodies_ : *bulk_work_;
  queue.Post(client, bytes,
             [this, &route, client,
              call = std::move(call)](const absl::Status& queued) mutable {
               const absl::Status status =
                   call.exchange->abandoned() ? absl::CancelledError() : queued;
               if (status.ok()) return route.answer(call);
               call.exchange->Respond(
                   Refuse(route, call.request_id, client.tenant, status));
             });
}

Response Router::Refuse(const Route& route, const std::string& request_id,
                        TenantId tenant, const absl::Status& error) const {
  if (route.kind == Route::Kind::kGeneration) {
    path_.CountRefusal(request_id, tenant, error);
  }
  return route.error_response(error);
}

}  // namespace quire::scheduler
