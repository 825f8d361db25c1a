#include "common/listening_socket.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstddef>
#include <limits>
#include <memory>
#include <system_error>
#include <utility>

#include "common/status.h"

namespace quire {
namespace {

constexpr std::string_view kPath = "unix:";
constexpr std::string_view kAbstract = "unix-abstract:";
constexpr std::string_view kInherited = "fd:";
constexpr int kSocketFlags = SOCK_NONBLOCK | SOCK_CLOEXEC;
constexpr size_t kPathOffset = offsetof(sockaddr_un, sun_path);

union Address {
  sockaddr_storage storage;
  sockaddr any;
  sockaddr_in ipv4;
  sockaddr_in6 ipv6;
  sockaddr_un local;
};

absl::Status Cause() {
  return Unavailable("{}", std::generic_category().message(errno));
}

absl::StatusOr<FileDescriptor> Listen(const sockaddr& address, size_t size) {
  FileDescriptor listener(
      socket(address.sa_family, SOCK_STREAM | kSocketFlags, 0));
  if (!listener.valid()) return Cause();
  const int on = 1;
  const int off = 0;
  // SO_REUSEADDR ignores connections in TIME_WAIT, but shares no port.
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (address.sa_family == AF_INET6) {
    setsockopt(listener.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off));
  }
  // The kernel lowers the backlog to net.core.somaxconn.
  if (bind(listener.get(), &address, static_cast<socklen_t>(size)) == 0 &&
      listen(listener.get(), std::numeric_limits<int>::max()) == 0) {
    return listener;
  }
  if (errno != EADDRINUSE) return Cause();
  return Unavailable("the {} is in use",
                     address.sa_family == AF_UNIX ? "socket" : "port");
}

absl::StatusOr<FileDescriptor> ListenOnPort(const std::string& host, int port) {
  const addrinfo hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV,
                          .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const int error = getaddrinfo(host.empty() ? nullptr : host.c_str(),
                                std::to_string(port).c_str(), &hints, &first);
  if (error != 0) return Unavailable("{}", gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first,
                                                             freeaddrinfo);
  // A name's IPv4 address is the more likely to be usable.
  const addrinfo* found = first;
  while (found != nullptr && found->ai_family != AF_INET) {
    found = found->ai_next;
  }
  if (found == nullptr) found = first;
  return Listen(*found->ai_addr, found->ai_addrlen);
}

void RemoveIfStale(const Address& address) {
  struct stat facts {};
  if (lstat(address.local.sun_path, &facts) != 0 || !S_ISSOCK(facts.st_mode)) {
    return;
  }
  const FileDescriptor probe(socket(AF_UNIX, SOCK_STREAM | kSocketFlags, 0));
  if (connect(probe.get(), &address.any, sizeof(address.local)) != 0 &&
      errno == ECONNREFUSED) {
    unlink(address.local.sun_path);
  }
}

absl::StatusOr<FileDescriptor> ListenOnName(std::string_view host) {
  // A zero byte comes before an abstract name, and after a path.
  const bool is_abstract = host.starts_with(kAbstract);
  const std::string_view name = host.substr(host.find(':') + 1);
  Address address{};
  address.local.sun_family = AF_UNIX;
  if (name.size() >= sizeof(address.local.sun_path)) {
    return Unavailable("a socket's name may have at most {} bytes",
                       sizeof(address.local.sun_path) - 1);
  }
  name.copy(address.local.sun_path + (is_abstract ? 1 : 0), name.size());
  if (!is_abstract) RemoveIfStale(address);
  return Listen(address.any, kPathOffset + name.size() + 1);
}

absl::StatusOr<FileDescriptor> Inherit(std::string_view number) {
  int inherited = -1;
  std::from_chars(number.data(), number.data() + number.size(), inherited);
  const auto option = [inherited](int name) {
    int value = 0;
    socklen_t size = sizeof(value);
    getsockopt(inherited, SOL_SOCKET, name, &value, &size);
    return value;
  };
  if (option(SO_DOMAIN) != AF_UNIX || option(SO_ACCEPTCONN) == 0) {
    return Unavailable("it is not a listening Unix socket");
  }
  FileDescriptor listener(fcntl(inherited, F_DUPFD_CLOEXEC, 0));
  if (!listener.valid() || fcntl(listener.get(), F_SETFL, O_NONBLOCK) != 0) {
    return Cause();
  }
  return listener;
}

absl::StatusOr<FileDescriptor> OpenDescriptor(const std::string& host, int port,
                                              bool dual_stack) {
  if (host.starts_with(kInherited)) {
    return Inherit(std::string_view(host).substr(kInherited.size()));
  }
  if (ListeningSocket::IsUnix(host)) return ListenOnName(host);
  if (dual_stack && host == "0.0.0.0") {
    // This fails on a machine without IPv6.
    if (auto both = ListenOnPort("::", port); both.ok()) return both;
  }
  return ListenOnPort(WithoutBrackets(host), port);
}

bool IsOwnUser(const FileDescriptor& connection) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) ==
             0 &&
         peer.uid == geteuid();
}

}  // namespace

std::string JoinHostPort(const std::string& host, int port) {
  if (ListeningSocket::IsUnix(host)) return host;
  const bool bare_ipv6 =
      host.find(':') != std::string::npos && !host.starts_with('[');
  return fmt::format("{}:{}", bare_ipv6 ? "[" + host + "]" : host, port);
}

std::string WithoutBrackets(const std::string& host) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  return bracketed ? host.substr(1, host.size() - 2) : host;
}

bool ListeningSocket::IsUnix(std::string_view host) {
  return host.starts_with(kPath) || host.starts_with(kAbstract) ||
         host.starts_with(kInherited);
}

absl::StatusOr<ListeningSocket> ListeningSocket::Open(const std::string& host,
                                                      int port,
                                                      bool dual_stack) {
  QUIRE_ASSIGN_OR_RETURN(FileDescriptor socket,
                         OpenDescriptor(host, port, dual_stack));
  return ListeningSocket(std::move(socket), host);
}

ListeningSocket::ListeningSocket(FileDescriptor socket, const std::string& host)
    : socket_(std::move(socket)) {
  Address bound{};
  socklen_t size = sizeof(bound);
  getsockname(socket_.get(), &bound.any, &size);
  family_ = bound.any.sa_family;
  if (family_ != AF_UNIX) {
    address_ = JoinHostPort(
        host,
        ntohs(family_ == AF_INET ? bound.ipv4.sin_port : bound.ipv6.sin6_port));
  } else if (bound.local.sun_path[0] == '\0') {
    address_.append(kAbstract).append(bound.local.sun_path + 1,
                                      size - kPathOffset - 1);
  } else {
    address_.append(kPath).append(bound.local.sun_path);
    if (host.starts_with(kPath)) owned_path_ = bound.local.sun_path;
  }
}

ListeningSocket::~ListeningSocket() {
  if (socket_.valid() && !owned_path_.empty()) unlink(owned_path_.c_str());
}

ListeningSocket::Outcome ListeningSocket::Accept(
    FileDescriptor& connection) const {
  FileDescriptor accepted(
      accept4(socket_.get(), nullptr, nullptr, kSocketFlags));
  if (accepted.valid()) {
    // An abstract socket has no file whose permissions keep others out.
    if (address_.starts_with(kAbstract) && !IsOwnUser(accepted)) {
      return Outcome::kLost;
    }
    connection = std::move(accepted);
    return Outcome::kAccepted;
  }
  switch (errno) {
    case EAGAIN:
      return Outcome::kNobodyWaits;
    case EMFILE:
    case ENFILE:
    case ENOBUFS:
    case ENOMEM:
      return Outcome::kNoResources;
    case EBADF:
    case EINVAL:
    case ENOTSOCK:
      return Outcome::kBroken;
    default:  // Linux reports the new connection's own network errors here.
      return Outcome::kLost;
  }
}

}  // namespace quire
