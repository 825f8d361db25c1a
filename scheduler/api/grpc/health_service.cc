#include "scheduler/api/grpc/health_service.h"

#include <functional>
#include <string>
#include <utility>

#include "common/status.h"
#include "scheduler/api/grpc/grpc_requests.h"

namespace quire::scheduler {
namespace {

absl::Status CheckService(RequestMessage& message) {
  QUIRE_ASSIGN_OR_RETURN(const std::string name, ParseHealthRequest(message));
  if (name.empty() || name == kInferenceService) return absl::OkStatus();
  return NotFound("service must be empty or {}", kInferenceService);
}

}  // namespace

void HealthService::AddTo(GrpcDispatcher& dispatcher) {
  const auto self = shared_from_this();
  dispatcher.Add("/grpc.health.v1.Health/Check",
                 {.needs_key = false,
                  .on_message = std::bind_front(&HealthService::Check, self)});
  dispatcher.Add("/grpc.health.v1.Health/Watch",
                 {.needs_key = false,
                  .on_message = std::bind_front(&HealthService::Watch, self)});
}

void HealthService::SetServing(bool serving) {
  const Health health = serving ? Health::kServing : Health::kNotServing;
  const MutexLock lock(mutex_);
  if (std::exchange(health_, health) == health) return;
  for (const Call& call : watchers_) call->Send({SerializeHealth(health)});
}

void HealthService::Check(const Call& call, RequestMessage message) {
  const absl::Status known = CheckService(message);
  if (!known.ok()) return call->Finish(known);
  const MutexLock lock(mutex_);
  call->Answer(SerializeHealth(health_));
}

void HealthService::Watch(const Call& call, RequestMessage message) {
  const absl::Status known = CheckService(message);
  if (absl::IsNotFound(known)) {
    return call->Send({SerializeHealth(Health::kUnknownService)});
  }
  if (!known.ok()) return call->Finish(known);
  {
    const MutexLock lock(mutex_);
    watchers_.insert(call);
    call->Send({SerializeHealth(health_)});
  }
  call->OnClosed([this, call](const absl::Status& /*why*/) {
    const MutexLock lock(mutex_);
    watchers_.erase(call);
  });
}

}  // namespace quire::scheduler
