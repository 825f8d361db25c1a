#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_DISPATCHER_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_DISPATCHER_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>

#include "absl/status/statusor.h"
#include "common/task_queue.h"
#include "scheduler/api/api_keys.h"
#include "scheduler/api/grpc/grpc_call.h"
#include "scheduler/api/grpc/grpc_headers.h"
#include "scheduler/api/grpc/message_reader.h"
#include "scheduler/api/origin_policy.h"

namespace quire::scheduler {

// The most of a client's text that an error repeats.
inline constexpr size_t kMaxQuotedBytes = 200;

// One method of a service. A queued message keeps a copy, so its functions must
// own their service.
struct GrpcMethod {
  size_t max_message_bytes() const {
    return needs_key ? size_t{16} << 20 : size_t{1} << 10;
  }

  // Counts a call that ends before `on_message` has seen it.
  void CountRefusal(const std::string& request_id, TenantId tenant,
                    const absl::Status& why) const {
    if (on_refused) on_refused(request_id, tenant, why);
  }

  bool needs_key = true;
  // Whether a call may have many requests. It then ends when they do. Only a
  // method that needs no key may, since only its messages are never queued.
  bool takes_stream = false;
  // Must not block. A small message comes on the connection's loop.
  std::function<void(const std::shared_ptr<GrpcCall>&, RequestMessage)>
      on_message;
  std::function<void(const std::string& request_id, TenantId,
                     const absl::Status&)>
      on_refused;
};

// Decides which calls are taken, and brings their messages to their methods.
// Thread-safe once the methods have all been added.
class GrpcDispatcher {
 public:
  // `budget` must outlive the dispatcher, and the dispatcher its connections.
  GrpcDispatcher(MemoryBudget& budget, std::shared_ptr<TaskQueue> bulk_work,
                 ApiKeys api_keys = {}, OriginPolicy origins = {});

  // `path` is /SERVICE/METHOD.
  void Add(const std::string& path, GrpcMethod method);

  // Judges the headers that say what kind of call it is.
  absl::StatusOr<const GrpcMethod*> Find(const CallHead& head) const;
  // Judges the headers that say who calls, for a method that needs a key.
  absl::StatusOr<TenantId> Authenticate(const CallHead& head) const;

  MemoryBudget& budget() { return budget_; }
  // Calls without a key have a small budget of their own, so that they and the
  // tenants can take nothing from each other.
  MemoryBudget& keyless_budget() { return keyless_budget_; }

  // Inflates the message and runs the method: on the thread for bulk work, if
  // the message is large.
  void Deliver(const GrpcMethod& method, const std::shared_ptr<GrpcCall>& call,
               RequestMessage message) const;

 private:
  MemoryBudget& budget_;
  MemoryBudget keyless_budget_;
  const std::shared_ptr<TaskQueue> bulk_work_;
  const ApiKeys api_keys_;
  const OriginPolicy origins_;
  std::unordered_map<std::string, GrpcMethod> methods_;
};

// Ends a call whose message cannot be taken.
void RefuseMessage(const GrpcMethod& method, GrpcCall& call,
                   const absl::Status& error);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_DISPATCHER_H_
