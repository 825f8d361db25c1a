// The server's side of one gRPC call, which any thread may answer without
// waiting. A call keeps itself alive until gRPC is done with it; whoever else
// holds it may go on using it, to no effect.
//
// Calls carry raw bytes, because gRPC answers a message that it cannot parse
// with a bare UNIMPLEMENTED.

#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_CALLS_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_CALLS_H_

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "common/mutex.h"
#include "common/status.h"
#include "grpcpp/server_context.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"
#include "scheduler/api/grpc/grpc_messages.h"
#include "scheduler/api/grpc/grpc_status.h"
#include "scheduler/api/grpc/stall_watchdog.h"

namespace quire::scheduler {

inline grpc::ByteBuffer ToBuffer(const std::string& bytes) {
  const grpc::Slice slice(bytes);
  return {&slice, 1};
}

inline std::string ToBytes(const grpc::ByteBuffer& buffer) {
  grpc::Slice slice;
  if (!buffer.DumpToSingleSlice(&slice).ok()) return {};
  return {reinterpret_cast<const char*>(slice.begin()), slice.size()};
}

// What unary and streaming calls share.
template <typename Derived, typename Reactor>
class Call : public Reactor {
 public:
  // Ends the call with `error`, after what has already been sent.
  virtual void Fail(const absl::Status& error) = 0;

  // Runs with DEADLINE_EXCEEDED if the client runs out of time, and with
  // CANCELLED if it cancels, disconnects or is cut off. Set it before the
  // method's handler returns.
  void set_on_cancel(std::function<void(const absl::Status&)> on_cancel) {
    on_cancel_ = std::move(on_cancel);
  }

  // Runs when gRPC has sent all that it will. Set it before the method's
  // handler returns.
  void set_on_done(std::function<void()> on_done) {
    on_done_ = std::move(on_done);
  }

  template <typename... Args>
  static std::shared_ptr<Derived> Start(grpc::CallbackServerContext* context,
                                        StallWatchdog& watchdog, Args... args) {
    auto call = std::make_shared<Derived>(std::move(args)...);
    Call& base = *call;
    base.self_ = call;
    // gRPC reports an expired deadline as a cancellation. The client's timer
    // fires first, because it started earlier and because the timeout that it
    // sends is rounded up by a few percent.
    const auto timeout = context->deadline() - std::chrono::system_clock::now();
    base.expiry_ =
        context->deadline() - timeout / 25 - std::chrono::milliseconds(100);
    base.watch_.emplace(watchdog, [context] { context->TryCancel(); });
    return call;
  }

 protected:
  StallWatchdog::Watch& watch() { return *watch_; }

 private:
  void OnCancel() final {
    const absl::Status why =
        std::chrono::system_clock::now() >= expiry_
            ? DeadlineExceeded("the call's deadline has passed")
            : Cancelled("the call was cancelled");
    if (on_cancel_) on_cancel_(why);
    Fail(why);
  }

  void OnDone() final {
    watch_.reset();
    if (on_done_) on_done_();
    const std::shared_ptr<Call> last = std::move(self_);
  }

  std::shared_ptr<Call> self_;
  std::optional<StallWatchdog::Watch> watch_;
  // A cancellation from this time on is put down to the deadline.
  std::chrono::system_clock::time_point expiry_;
  std::function<void(const absl::Status&)> on_cancel_;
  std::function<void()> on_done_;
};

class UnaryCall final : public Call<UnaryCall, grpc::ServerUnaryReactor> {
 public:
  explicit UnaryCall(grpc::ByteBuffer* response) : response_(response) {}

  // Only the first answer counts.
  void Answer(const Serialized& message) {
    const MutexLock lock(mutex_);
    if (response_ == nullptr) return;
    if (message.ok()) *response_ = ToBuffer(*message);
    response_ = nullptr;
    watch().WriteStarted();
    Finish(ToGrpc(message.status()));
  }

  void Fail(const absl::Status& error) override { Answer(error); }

 private:
  Mutex mutex_;
  grpc::ByteBuffer* response_ ABSL_GUARDED_BY(mutex_);  // Null once answered.
};

// Pieces that come while a write is pending go out as one message.
template <typename Piece>
class StreamCall final
    : public Call<StreamCall<Piece>,
                  grpc::ServerWriteReactor<grpc::ByteBuffer>> {
 public:
  using Serializer = std::function<Serialized(const Piece&)>;
  using Joiner = void (*)(Piece& earlier, Piece later);

  StreamCall(Serializer serialize, Joiner join)
      : serialize_(std::move(serialize)), join_(join) {}

  void Send(Piece piece, bool is_last) {
    const MutexLock lock(mutex_);
    if (ending_) return;
    if (unsent_) {
      join_(*unsent_, std::move(piece));
    } else {
      unsent_ = std::move(piece);
    }
    if (is_last) ending_ = absl::OkStatus();
    Advance();
  }

  void Fail(const absl::Status& error) override {
    const MutexLock lock(mutex_);
    if (ending_) return;
    ending_ = error;
    Advance();
  }

 private:
  // After a failed write, OnCancel ends the call.
  void OnWriteDone(bool /*ok*/) override {
    const MutexLock lock(mutex_);
    busy_ = false;
    this->watch().WriteEnded();
    Advance();
  }

  // Starts the next write, or the finish, if the last one is done.
  void Advance() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (busy_ || (!unsent_ && !ending_)) return;
    busy_ = true;
    this->watch().WriteStarted();
    const Serialized message =
        unsent_ ? serialize_(*unsent_) : Serialized(std::string());
    if (!message.ok()) ending_ = message.status();
    if (!unsent_ || !message.ok()) return this->Finish(ToGrpc(*ending_));
    unsent_.reset();
    in_flight_ = ToBuffer(*message);
    if (ending_) {
      this->StartWriteAndFinish(&in_flight_, {}, ToGrpc(*ending_));
    } else {
      this->StartWrite(&in_flight_);
    }
  }

  const Serializer serialize_;
  const Joiner join_;
  Mutex mutex_;
  std::optional<Piece> unsent_ ABSL_GUARDED_BY(mutex_);
  std::optional<absl::Status> ending_ ABSL_GUARDED_BY(mutex_);
  grpc::ByteBuffer in_flight_ ABSL_GUARDED_BY(mutex_);
  // A write is pending, or the call is finishing.
  bool busy_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_CALLS_H_
