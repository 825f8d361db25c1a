#ifndef QUIRE_SCHEDULER_API_NET_TLS_H_
#define QUIRE_SCHEDULER_API_NET_TLS_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/crypto/tls_identity.h"
#include "openssl/types.h"

namespace quire::scheduler::net {

// A server's certificate and settings. Thread-safe.
using TlsContext = std::shared_ptr<SSL_CTX>;

absl::StatusOr<TlsContext> MakeTlsContext(const TlsIdentity& identity,
                                          const std::vector<std::string>& alpn);

// The server's side of TLS on a non-blocking descriptor, which it does not own.
// OpenSSL uses the descriptor directly, because asio::ssl::stream would add
// four 17 KiB buffers to every connection. The process must ignore SIGPIPE. Not
// thread-safe.
class TlsSession {
 public:
  struct Transfer {
    std::optional<size_t> bytes;  // As from Socket::Read and Socket::Write.
    bool awaits_write = false;    // With 0 bytes: whether to wait to write.
  };

  // What OpenSSL holds during an ordinary handshake.
  static constexpr size_t kHandshakeBytes = size_t{80} << 10;

  TlsSession(const TlsContext& context, int descriptor);

  // The first calls of Read perform the handshake.
  Transfer Read(std::span<char> buffer);
  Transfer Write(std::string_view bytes);
  void EndWriting();

  // Whether the peer has sent anything, a part of the handshake included.
  bool has_input() const;

  // The most memory that the session holds in its present state.
  size_t bytes() const;

 private:
  Transfer ToTransfer(int result, size_t bytes) const;

  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;  // Null if memory ran out.
};

}  // namespace quire::scheduler::net

#endif  // QUIRE_SCHEDULER_API_NET_TLS_H_
