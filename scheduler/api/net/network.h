// Plain and TLS sockets on a few event loops. Asio's and OpenSSL's heavy
// headers stay behind this one.

#ifndef QUIRE_SCHEDULER_API_NET_NETWORK_H_
#define QUIRE_SCHEDULER_API_NET_NETWORK_H_

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/client_id.h"
#include "common/crypto/tls_identity.h"
#include "scheduler/api/net/gate.h"

namespace quire::scheduler::net {

// One client's connection, in plaintext or TLS. A socket reports readiness
// instead of filling a buffer, so an idle connection needs no buffer.
//
// A socket belongs to one event loop. Only that loop's thread may call it, and
// its callbacks run there. A callback must keep the socket alive.
class Socket {
 public:
  using Callback = std::function<void()>;

  virtual ~Socket() = default;

  virtual ConnectionId id() const = 0;

  // Read and Write never block. They return the number of bytes moved, 0 if
  // they would block, or nothing once the connection has ended or failed.
  virtual std::optional<size_t> Read(std::span<char> buffer) = 0;
  // After a 0, the next call must offer the same bytes again, as TLS requires.
  virtual std::optional<size_t> Write(std::string_view bytes) = 0;

  // About how much of what was written the client has yet to receive. Closing
  // loses it if the client then sends anything, which resets the connection.
  virtual size_t undelivered_bytes() = 0;

  // After a 0 from Read or Write, call back once it is worth another try.
  virtual void AwaitRead(Callback ready) = 0;
  virtual void AwaitWrite(Callback ready) = 0;

  // Replaces any earlier timer.
  virtual void SetTimer(std::chrono::milliseconds delay, Callback expired) = 0;
  virtual void CancelTimer() = 0;

  // Runs `task` on the socket's loop. Any thread may call Post.
  virtual void Post(Callback task) = 0;

  // Tells the client that no more output will come. Reading goes on.
  virtual void EndWriting() = 0;

  // A socket starts as a stranger: see Gate. Call Admit for each request with
  // a valid key, or that needs none and is no probe. It marks the socket busy,
  // or gives UNAVAILABLE if the server is full.
  virtual absl::Status Admit(TenantId tenant) = 0;
  virtual bool admitted() const = 0;
  // Whether a request is open. An idle connection is the first to give way.
  virtual void SetBusy(bool busy) = 0;
  // Counts memory that is held beyond ListenOptions::connection_bytes, and that
  // no Caller counts. This may evict any connection, including this one.
  virtual void SetHeldBytes(size_t bytes) = 0;
  // `evicted` runs if the connection must make room, and must call Close.
  virtual void OnEvicted(Callback evicted) = 0;

  // Drops the timer, the waits and `evicted`.
  virtual void Close() = 0;
};

struct ListenOptions {
  // These three are as for ListeningSocket::Open.
  std::string host = "127.0.0.1";
  int port = 0;
  bool dual_stack = false;
  std::optional<TlsIdentity> tls;
  // A TLS client that offers protocols must offer one of these, if any.
  std::vector<std::string> alpn;
  // These name the port in messages and in Gate::counts.
  std::string protocol = "HTTP";
  std::string port_flag = "--http-port";
  // The memory that every connection needs, apart from TLS.
  size_t connection_bytes = size_t{4} << 10;
};

// A listening port, and the loops that serve its clients.
class Listener {
 public:
  // `on_client` runs on the new socket's loop. A port in use is an error.
  // `gate` must outlive the listener.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(
      const ListenOptions& options, Gate& gate,
      std::function<void(std::unique_ptr<Socket>)> on_client);

  // The only sockets that may still exist are those that callbacks hold.
  virtual ~Listener() = default;

  // Ends the loops. The caller's thread may then close the sockets.
  virtual void Stop() = 0;

  // False once the listening socket is broken for good, and never for load or
  // for want of descriptors. Any thread may ask.
  virtual bool alive() const = 0;

  // HOST:PORT, with the port that was picked.
  virtual const std::string& address() const = 0;
};

}  // namespace quire::scheduler::net

#endif  // QUIRE_SCHEDULER_API_NET_NETWORK_H_
