#include "cli/serve/private_socket.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <utility>

#include "cli/serve/random_secret.h"
#include "common/status.h"

namespace quire::cli {

absl::StatusOr<PrivateSocket> PrivateSocket::Listen() {
  QUIRE_ASSIGN_OR_RETURN(const std::string random, RandomSecret());
  const std::string name = "quire-" + random;
  // A path that starts with a zero byte is an abstract name.
  sockaddr_un address = {.sun_family = AF_UNIX};
  const size_t size = offsetof(sockaddr_un, sun_path) + 1 +
                      name.copy(&address.sun_path[1], name.size());
  FileDescriptor fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fd.valid() ||
      bind(fd.get(), reinterpret_cast<const sockaddr*>(&address), size) != 0 ||
      listen(fd.get(), SOMAXCONN) != 0) {
    return ErrnoError("cannot listen on a Unix socket");
  }
  return PrivateSocket{std::move(fd), "unix-abstract:" + name};
}

std::string PrivateSocket::inherited_address() const {
  return fmt::format("fd:{}", fd.get());
}

}  // namespace quire::cli
