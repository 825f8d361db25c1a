#include "scheduler/api/router.h"

namespace quire::scheduler {
namespace {

// A body up to this size takes about a millisecond to parse.
constexpr size_t kSmallBodyBytes = size_t{64} << 10;

}  // namespace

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
  if (bytes <= kSmallBodyBytes || route.method != "POST") {
    return route.answer(call);
  }
  const ClientId client = call.exchange->caller()->client();
  bulk_work_->Post(
      client, bytes,
      [this, &route, call = std::move(call)](const absl::Status& queued) {
        if (call.exchange->abandoned()) return;
        if (queued.ok()) return route.answer(call);
        call.exchange->Respond(Refuse(route, call.request_id, queued));
      });
}

Response Router::Refuse(const Route& route, const std::string& request_id,
                        const absl::Status& error) const {
  if (route.kind == Route::Kind::kGeneration) {
    path_.CountRefusal(request_id, error);
  }
  return route.error_response(error);
}

}  // namespace quire::scheduler
