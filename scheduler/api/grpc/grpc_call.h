#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_CALL_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_CALL_H_

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "scheduler/api/caller.h"
#include "scheduler/api/grpc/http2_session.h"

namespace quire::scheduler {

// The way back from a service, on any thread, to one call's client. No method
// blocks. Once the call has been finished or has closed, the service's methods
// do nothing.
class GrpcCall {
 public:
  // The argument is OK if the whole answer went out. Otherwise it says how the
  // client went: CANCELLED or DEADLINE_EXCEEDED.
  using Closed = std::function<void(const absl::Status&)>;

  struct Message {
    std::string bytes;
    // Runs on the connection's loop, unless the call closes first.
    std::function<void()> on_written;
  };

  // What the connection has yet to write.
  struct Output {
    std::list<Message> messages;
    std::optional<absl::Status> ending;
    Headers trailers;  // Comes with `ending`.
  };

  // `wake` is called, under a lock, when there is output to Take. A request id
  // that is not empty goes back in the trailers: as initial metadata, it would
  // stop a client from retrying a refused call.
  GrpcCall(std::shared_ptr<Caller> caller, std::string request_id,
           std::function<void()> wake);

  const std::shared_ptr<Caller>& caller() const { return caller_; }
  const std::string& request_id() const { return request_id_; }

  // `name` must be a string literal, and `value` printable ASCII.
  void AddTrailer(std::string_view name, std::string value);

  // A message counts as the caller's unsent output until it is written.
  void Send(Message message) { Add(std::move(message), std::nullopt); }
  // Both end the call, after what has already been sent.
  void Finish(absl::Status ending) { Add(std::nullopt, std::move(ending)); }
  void Answer(absl::StatusOr<std::string> last);

  // `closed` runs when the call closes, or at once if it has. It may own the
  // call, since it is dropped then.
  void OnClosed(Closed closed);

  // The remaining methods are for the connection, which removes each message
  // that it takes from the caller's unsent output.
  Output Take();
  // Returns the output that was never taken. `wake` is not called afterwards.
  Output Close(const absl::Status& why);

 private:
  void Add(std::optional<Message> message, std::optional<absl::Status> ending);

  const std::shared_ptr<Caller> caller_;
  const std::string request_id_;
  Mutex mutex_;
  const std::function<void()> wake_;
  Output output_ ABSL_GUARDED_BY(mutex_);
  Headers trailers_ ABSL_GUARDED_BY(mutex_);
  std::vector<Closed> on_closed_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> closed_ ABSL_GUARDED_BY(mutex_);
  bool finished_ ABSL_GUARDED_BY(mutex_) = false;
};

// The memory that `message` counts for while it is unsent.
inline size_t UnsentBytes(const GrpcCall::Message& message) {
  return sizeof message + message.bytes.size();
}

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_CALL_H_
