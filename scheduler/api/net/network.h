// TCP and TLS sockets on a few event loops. Asio's and OpenSSL's heavy headers
// stay behind this one.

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

#include "absl/status/statusor.h"
#include "common/client_id.h"
#include "common/crypto/tls_identity.h"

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

  // Drops the timer and the waits.
  virtual void Close() = 0;
};

struct ListenOptions {
  std::string host = "127.0.0.1";
  int port = 0;  // 0 picks a free port.
  std::optional<TlsIdentity> tls;
};

// A listening port, and the loops that serve its clients.
class Listener {
 public:
  // `on_client` runs on the new socket's loop. A port in use is an error.
  static absl::StatusOr<std::unique_ptr<Listener>> Start(
      const ListenOptions& options,
      std::function<void(std::unique_ptr<Socket>)> on_client);

  // The only sockets that may still exist are those that callbacks hold.
  virtual ~Listener() = default;

  // Ends the loops. The caller's thread may then close the sockets.
  virtual void Stop() = 0;

  // HOST:PORT, with the port that was picked.
  virtual const std::string& address() const = 0;
};

}  // namespace quire::scheduler::net

#endif  // QUIRE_SCHEDULER_API_NET_NETWORK_H_
