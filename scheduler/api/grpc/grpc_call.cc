#include "scheduler/api/grpc/grpc_call.h"

#include "scheduler/api/grpc/grpc_headers.h"

namespace quire::scheduler {

GrpcCall::GrpcCall(std::shared_ptr<Caller> caller, std::string request_id,
                   std::function<void()> wake)
    : caller_(std::move(caller)),
      request_id_(std::move(request_id)),
      wake_(std::move(wake)) {
  if (!request_id_.empty()) AddTrailer(kRequestIdHeader, request_id_);
}

void GrpcCall::AddTrailer(std::string_view name, std::string value) {
  const MutexLock lock(mutex_);
  trailers_.emplace_back(name, std::move(value));
}

void GrpcCall::Answer(absl::StatusOr<std::string> last) {
  if (!last.ok()) return Finish(last.status());
  Add(Message{*std::move(last)}, absl::OkStatus());
}

void GrpcCall::OnClosed(Closed closed) {
  MutexLock lock(mutex_);
  if (!closed_) return on_closed_.push_back(std::move(closed));
  const absl::Status why = *closed_;
  lock.Unlock();
  closed(why);
}

GrpcCall::Output GrpcCall::Take() {
  const MutexLock lock(mutex_);
  return std::exchange(output_, {});
}

GrpcCall::Output GrpcCall::Close(const absl::Status& why) {
  MutexLock lock(mutex_);
  if (closed_) return {};
  closed_ = why;
  finished_ = true;
  Output dropped = std::exchange(output_, {});
  const std::vector<Closed> waiting = std::exchange(on_closed_, {});
  lock.Unlock();
  for (const Closed& closed : waiting) closed(why);
  // Last, or work that sees it could record a deadline as a cancellation.
  caller_->Leave();
  return dropped;
}

void GrpcCall::Add(std::optional<Message> message,
                   std::optional<absl::Status> ending) {
  const MutexLock lock(mutex_);
  if (finished_) return;
  const bool has_woken = !output_.messages.empty();
  if (message) {
    caller_->AddUnsent(UnsentBytes(*message));
    output_.messages.push_back(*std::move(message));
  }
  if (ending) {
    finished_ = true;
    output_.ending = std::move(ending);
    output_.trailers = std::exchange(trailers_, {});
  }
  if (!has_woken) wake_();
}

}  // namespace quire::scheduler
