#ifndef QUIRE_SCHEDULER_API_HTTP_CONNECTION_H_
#define QUIRE_SCHEDULER_API_HTTP_CONNECTION_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <unordered_set>

#include "common/mutex.h"
#include "scheduler/api/exchange.h"
#include "scheduler/api/http/request.h"
#include "scheduler/api/http/wire_format.h"
#include "scheduler/api/net/network.h"

namespace quire::scheduler::http {

// Answers requests. Its methods run on event loops, and must not block.
class Handler {
 public:
  virtual ~Handler() = default;

  // Header lines for every response. A malformed `head` is incomplete.
  virtual std::string HeadersFor(const Request& /*head*/) const { return ""; }

  // May answer a request before its body is read.
  virtual std::optional<Response> Screen(Request& head) = 0;

  // The response to a request that passed Screen, and for which the server has
  // no room.
  virtual Response Refuse(const Request& head, const absl::Status& error) const;
  // The response to a request that breaks HTTP's rules or limits.
  virtual Response Refuse(const Request& head, const HttpError& error) const;

  virtual void Handle(Request request, std::shared_ptr<Exchange> exchange) = 0;
};

struct ConnectionLimits {
  using Duration = std::chrono::milliseconds;

  size_t max_head_bytes = size_t{64} << 10;
  size_t max_body_bytes = size_t{16} << 20;
  Duration first_request_timeout = net::kStrangerTimeout;
  // Longer than proxies keep an idle connection, so that they close it first.
  Duration idle_timeout = std::chrono::seconds(620);
  // In each such period a request must end, or grow by `min_arrival_bytes`.
  Duration arrival_period = std::chrono::seconds(30);
  size_t min_arrival_bytes = size_t{64} << 10;
  // How long a client may take none of the bytes that wait for it.
  Duration stall_timeout = std::chrono::seconds(60);
  // A stream that is silent for one such period sends its ping.
  Duration ping_period = std::chrono::seconds(10);
  // How long input is read and dropped after the last response. Closing with
  // some unread would reset the connection, and could lose that response.
  Duration linger_timeout = std::chrono::seconds(10);
};

class Connection;

// What the connections of one server share.
struct Connections {
  const ConnectionLimits limits;
  Handler& handler;
  MemoryBudget& budget;
  std::atomic<bool> draining = false;
  std::atomic<int> open_requests = 0;

  Mutex mutex;
  std::unordered_set<std::shared_ptr<Connection>> open ABSL_GUARDED_BY(mutex);
};

// Reads one client's requests and writes their responses, one at a time. Only
// the socket's event loop may use a connection.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  // Serves `socket` until it closes.
  static void Start(std::unique_ptr<net::Socket> socket, Connections& all);

  Connection(std::unique_ptr<net::Socket> socket, Connections& all);

  // Abandons any response. Idempotent.
  void Close();

 private:
  enum class State { kIdle, kReading, kResponding, kLingering, kClosed };

  void Advance();

  // Each of these returns whether it made progress.
  bool Write();
  bool TakeOutput();
  bool Parse();
  bool Read();

  void AwaitRequest(ConnectionLimits::Duration timeout);
  void StartRequest();
  void ScreenHead();
  void MakeCaller();
  // Makes room for the input in the request's body, or refuses the request.
  bool ReserveBody();
  // Counts what has come of a body that nobody reads, or refuses the request.
  bool DropBody();
  void CheckArrival();
  // Ends the reading of a request. The connection stays open for another only
  // if this request was read to its end.
  std::shared_ptr<Exchange> StartResponse(const Request& head,
                                          bool request_is_whole);
  template <typename Error>
  void RefuseUnread(const Error& error);
  // Waits for a stream's next ping, if it has one, and for nothing else.
  void AwaitPing();
  void SendPing();
  void FinishResponse();
  // Tells the caller of the output that has been freed.
  void CountWritten();
  // Tells the gate of the memory that no caller counts.
  void CountHeldBytes();
  // Closes the connection of a client that has stopped reading.
  void CutOff();
  // Closes a connection that the gate has evicted.
  void GiveWay();

  void SetTimer(ConnectionLimits::Duration delay, void (Connection::*action)());
  void Resume(bool& awaiting);

  const std::unique_ptr<net::Socket> socket_;
  Connections& all_;
  State state_ = State::kIdle;

  std::string input_;           // Read, and not yet parsed.
  bool has_new_input_ = false;  // Whether parsing is worth a try.
  bool awaiting_read_ = false;
  std::unique_ptr<RequestReader> reader_;  // While reading.
  size_t period_bytes_ = 0;                // Read in this arrival period.
  size_t dropped_bytes_ = 0;               // Of this request's body.
  // From the end of a request's head until its response starts.
  std::shared_ptr<Caller> caller_;

  std::shared_ptr<Exchange> exchange_;  // Until all of its output is written.
  Framing framing_;
  OutputQueue output_;
  bool output_is_last_ = false;  // Whether `output_` ends the response.
  size_t unsent_ = 0;            // How much of `output_` the caller counts.
  bool awaiting_write_ = false;
  std::string_view ping_;   // Of the stream, until its end is in `output_`.
  bool is_silent_ = false;  // So far in this ping period.
};

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_CONNECTION_H_
