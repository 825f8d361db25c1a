#ifndef QUIRE_CLI_SERVE_PRIVATE_SOCKET_H_
#define QUIRE_CLI_SERVE_PRIVATE_SOCKET_H_

#include <string>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire::cli {

// A listening Unix socket for a scheduler to inherit. Its name is abstract, so
// it has no file that could be cleaned away or left behind. While this object
// lives nobody else can take the name, even between two schedulers. Anyone may
// connect, so the scheduler checks its peers.
struct PrivateSocket {
  static absl::StatusOr<PrivateSocket> Listen();

  // What the scheduler is told to listen on.
  std::string inherited_address() const;

  FileDescriptor fd;
  std::string address;  // What its peers dial.
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_PRIVATE_SOCKET_H_
