#ifndef QUIRE_SCHEDULER_API_GRPC_GRPC_CONNECTION_H_
#define QUIRE_SCHEDULER_API_GRPC_GRPC_CONNECTION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "common/mutex.h"
#include "scheduler/api/grpc/grpc_dispatcher.h"
#include "scheduler/api/grpc/grpc_headers.h"
#include "scheduler/api/grpc/grpc_stream.h"
#include "scheduler/api/grpc/http2_session.h"
#include "scheduler/api/net/network.h"

namespace quire::scheduler {

class GrpcConnection;

// What the connections of one server share.
struct GrpcConnections {
  GrpcDispatcher& dispatcher;
  const GrpcLimits limits;
  // Set it under TLS. The first failure clears it, so none can flood the log.
  std::atomic<bool> logs_failed_handshake = false;
  // Connections that have yet to do as ConfirmDelivery asked.
  std::atomic<int> unconfirmed = 0;
  Mutex mutex;
  CondVar emptied;
  std::unordered_set<std::shared_ptr<GrpcConnection>> open
      ABSL_GUARDED_BY(mutex);
  bool shutting_down ABSL_GUARDED_BY(mutex) = false;
};

// One client's HTTP/2 connection. A call is judged by its headers, so a refused
// one holds nothing: its data is dropped as it comes. Only the socket's loop
// uses a connection, unless a method says otherwise.
class GrpcConnection final
    : public std::enable_shared_from_this<GrpcConnection>,
      private Http2Session::Listener {
 public:
  // Mostly nghttp2's buffer for a frame, and its tables of headers.
  static constexpr size_t kFixedBytes = size_t{40} << 10;

  static void Start(std::unique_ptr<net::Socket> socket, GrpcConnections& all);

  GrpcConnection(std::unique_ptr<net::Socket> socket, GrpcConnections& all);

  // Counts in `unconfirmed` until the answers so far have reached the client,
  // or it has gone or stalled. Any thread may call it, once.
  void ConfirmDelivery();

  // Takes no more calls, and closes when the open ones have ended. Any thread
  // may call it.
  void ShutDown();

  // Cancels the open calls.
  void Close();

 private:
  using Clock = GrpcStream::Clock;
  static constexpr Clock::time_point kNever = Clock::time_point::max();

  // kLingering drops input after the last output, until the client closes.
  enum class State { kSilent, kOpen, kLingering, kClosed };

  void OnHeadersStart() override { head_ = {}; }
  bool OnHeader(std::string_view name, std::string_view value) override;
  void OnHeadersEnd(StreamId id) override;
  void OnData(StreamId id, std::string_view bytes) override;
  void OnRequestEnd(StreamId id) override;
  size_t ReadBody(StreamId id, std::span<char> buffer) override;
  void OnStreamClosed(StreamId id) override;

  // Sets `tenant` if the key is valid, even if the call is then refused.
  absl::StatusOr<MemoryLease> Admit(const GrpcMethod& method,
                                    const CallHead& head, TenantId& tenant);
  void CountCall(const GrpcMethod& method, int change);
  GrpcStream* Find(StreamId id);

  // Any thread may call it.
  void Wake(StreamId id);
  void Advance();
  void TakeOutput();
  // Both return whether they did anything.
  bool Read();
  bool Write();
  // Returns false if a call has new output.
  bool Sleep();
  // Tells the gate of the memory that no caller counts.
  void CountHeldBytes();
  void Linger();
  void Evict();

  // Whether answers within the first `end` bytes of output are on their way.
  bool IsDelivering(uint64_t end) const;
  void CheckDelivery();
  void CheckTimes();
  void CheckBy(Clock::time_point time);

  const std::unique_ptr<net::Socket> socket_;
  GrpcConnections& all_;
  Http2Session session_;
  GrpcStream::Context context_;
  State state_ = State::kSilent;
  CallHead head_;  // Of the call that is arriving.

  // For the first few calls without a key, so that no other connection can make
  // a health check fail.
  MemoryBudget own_budget_;
  std::unordered_map<StreamId, GrpcStream> streams_;
  std::set<std::pair<Clock::time_point, StreamId>> checks_;
  int keyed_calls_ = 0;
  int keyless_calls_ = 0;
  int streaming_requests_ = 0;

  std::string output_;
  size_t written_ = 0;  // Of `output_`.
  uint64_t total_written_ = 0;
  uint64_t end_to_confirm_ = 0;
  bool awaiting_read_ = false;
  bool awaiting_write_ = false;
  bool has_posted_ = false;
  bool is_shutting_down_ = false;

  Clock::time_point last_answer_;
  Clock::time_point timer_ = kNever;
  Clock::time_point first_call_due_ = kNever;
  Clock::time_point retirement_ = kNever;
  Clock::time_point go_away_ = kNever;
  Clock::time_point delivery_check_ = kNever;
  Clock::time_point close_ = kNever;  // While blocked in writing, or lingering.

  Mutex mutex_;
  std::vector<StreamId> woken_ ABSL_GUARDED_BY(mutex_);
  // Whether Advance is running or posted, and so will see `woken_`.
  bool is_awake_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_GRPC_GRPC_CONNECTION_H_
