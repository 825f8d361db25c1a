#ifndef QUIRE_SCHEDULER_API_GRPC_HEALTH_SERVICE_H_
#define QUIRE_SCHEDULER_API_GRPC_HEALTH_SERVICE_H_

#include <memory>
#include <unordered_set>

#include "common/mutex.h"
#include "scheduler/api/grpc/grpc_dispatcher.h"
#include "scheduler/api/grpc/grpc_replies.h"

namespace quire::scheduler {

// The methods of grpc.health.v1.Health. Starts as NOT_SERVING. Thread-safe.
class HealthService : public std::enable_shared_from_this<HealthService> {
 public:
  void AddTo(GrpcDispatcher& dispatcher);

  void SetServing(bool serving);

 private:
  using Call = std::shared_ptr<GrpcCall>;

  void Check(const Call& call, RequestMessage message);
  void Watch(const Call& call, RequestMessage message);

  Mutex mutex_;
  Health health_ ABSL_GUARDED_BY(mutex_) = Health::kNotServing;
  std::unordered_set<Call> watchers_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_HEALTH_SERVICE_H_
