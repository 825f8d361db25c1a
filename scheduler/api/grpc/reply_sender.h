#ifndef QUIRE_SCHEDULER_API_GRPC_REPLY_SENDER_H_
#define QUIRE_SCHEDULER_API_GRPC_REPLY_SENDER_H_

#include <cstddef>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "common/task_queue.h"
#include "scheduler/api/generation.h"
#include "scheduler/api/grpc/grpc_call.h"
#include "scheduler/api/request_path.h"

namespace quire::scheduler {

// Sends a generation's reply, whole or in pieces. Pieces that come while a
// message is unwritten go out as one. Thread-safe.
class ReplySender : public std::enable_shared_from_this<ReplySender> {
 public:
  // A large message is made on `bulk_work`, which `path` must outlive.
  ReplySender(std::shared_ptr<GrpcCall> call, const RequestPath& path,
              std::shared_ptr<TaskQueue> bulk_work);
  ~ReplySender();

  // Takes what RequestPath::Generate gives.
  void Add(absl::StatusOr<Reply> piece);

 private:
  // What has come since the last message was made.
  struct Backlog {
    std::optional<Reply> reply;
    size_t unsent_bytes = 0;  // What the caller has been charged for `reply`.
    std::optional<absl::Status> ending;
  };

  void SendBacklog();
  void Send(const Backlog& backlog);

  const std::shared_ptr<GrpcCall> call_;
  const RequestPath& path_;
  const std::shared_ptr<TaskQueue> bulk_work_;
  Mutex mutex_;
  Backlog backlog_ ABSL_GUARDED_BY(mutex_);
  // A message is being made or written, or the call has ended.
  bool is_busy_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_REPLY_SENDER_H_
