#ifndef QUIRE_COMMON_LISTENING_SOCKET_H_
#define QUIRE_COMMON_LISTENING_SOCKET_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire {

// HOST:PORT, with brackets around an IPv6 address. A Unix socket has no port.
std::string JoinHostPort(const std::string& host, int port);

// Strips the brackets from an IPv6 address such as [::1].
std::string WithoutBrackets(const std::string& host);

// A socket that accepts connections without blocking.
class ListeningSocket {
 public:
  enum class Outcome {
    kAccepted,
    kLost,  // The peer had gone, or may not connect. Others may be waiting.
    kNobodyWaits,
    kNoResources,  // Such as descriptors. Peers wait in the backlog meanwhile.
    kBroken,       // For good.
  };

  // Whether `host` names a Unix socket, and so needs no port:
  // - unix:PATH, which replaces a socket that nobody listens on;
  // - unix-abstract:NAME, which only this user may connect to;
  // - fd:N, one that was inherited, already listening.
  static bool IsUnix(std::string_view host);

  // Port 0 picks a free one. With `dual_stack`, 0.0.0.0 takes IPv6 too. An
  // error gives only the cause, such as "the port is in use".
  static absl::StatusOr<ListeningSocket> Open(const std::string& host, int port,
                                              bool dual_stack);

  ListeningSocket(ListeningSocket&& other) noexcept = default;
  ~ListeningSocket();

  // `connection` does not block either. After a failure, errno has the cause.
  Outcome Accept(FileDescriptor& connection) const;

  int descriptor() const { return socket_.get(); }
  int family() const { return family_; }
  // What a client dials: HOST:PORT, unix:PATH or unix-abstract:NAME.
  const std::string& address() const { return address_; }

 private:
  ListeningSocket(FileDescriptor socket, const std::string& host);

  FileDescriptor socket_;
  int family_ = 0;
  std::string address_;
  std::string owned_path_;  // Removed with the socket.
};

}  // namespace quire

#endif  // QUIRE_COMMON_LISTENING_SOCKET_H_
