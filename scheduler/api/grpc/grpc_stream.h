#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_STREAM_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_STREAM_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "scheduler/api/grpc/grpc_call.h"
#include "scheduler/api/grpc/grpc_dispatcher.h"
#include "scheduler/api/grpc/http2_session.h"
#include "scheduler/api/grpc/message_reader.h"

namespace quire::scheduler {

struct GrpcLimits {
  using Duration = std::chrono::milliseconds;

  // In each such period a request must end, or `min_arrival_bytes` of requests
  // must come over its connection, whose calls may have to take turns.
  Duration arrival_period = std::chrono::seconds(30);
  size_t min_arrival_bytes = size_t{64} << 10;
  // How long a client may take none of the bytes that wait for it.
  Duration stall_timeout = std::chrono::seconds(60);
  // When to ask a client to reconnect. Its open calls go on.
  std::optional<Duration> max_connection_age;
};

// The connection's side of one call: it reads the requests, writes the answer,
// and ends a call that takes too long. Only the connection's loop uses it.
class GrpcStream {
 public:
  using Clock = std::chrono::steady_clock;

  // What the streams of one connection share.
  struct Context {
    Http2Session& session;
    const GrpcDispatcher& dispatcher;
    const GrpcLimits& limits;
    uint64_t arrived_bytes = 0;  // Of requests that have shown a key.
  };

  // `memory` counts the stream itself.
  GrpcStream(Context& context, StreamId id, const GrpcMethod& method,
             const CallHead& head, std::shared_ptr<GrpcCall> call,
             MemoryLease memory);

  const GrpcMethod& method() const { return method_; }

  // These are the events of Http2Session::Listener.
  void OnData(std::string_view bytes);
  void OnRequestEnd();
  size_t ReadBody(std::span<char> buffer);
  void OnClosed();

  // Call this when the call wakes its connection.
  void TakeOutput();

  // When to call CheckTimes, which then moves it on.
  Clock::time_point next_check() const { return next_check_; }
  void CheckTimes(Clock::time_point now);

 private:
  void Refuse(const absl::Status& error);
  void StartArrivalPeriod(Clock::time_point now);
  void PlanCheck(Clock::time_point now);
  void EndIfWritten();
  // Ends the call now, whatever is unwritten.
  void Abort(const absl::Status& why);
  void CloseCall(const absl::Status& why);

  Context& context_;
  const StreamId id_;
  const GrpcMethod& method_;
  const std::shared_ptr<GrpcCall> call_;
  const MemoryLease memory_;
  std::optional<MessageReader> reader_;  // While requests are wanted.

  GrpcCall::Output output_;
  size_t written_ = 0;  // Of the first message, with its prefix.
  bool has_responded_ = false;
  bool has_ended_ = false;

  Clock::time_point deadline_ = Clock::time_point::max();
  // A cancellation from this time on is put down to the deadline.
  Clock::time_point expiry_ = Clock::time_point::max();
  Clock::time_point arrival_due_;
  uint64_t arrived_before_ = 0;  // The context's count at the period's start.
  Clock::time_point last_progress_;  // Of the messages in `output_`.
  Clock::time_point next_check_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_STREAM_H_
