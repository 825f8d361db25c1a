#ifndef QUIRE_CLI_SERVE_SOCKET_FOLDER_H_
#define QUIRE_CLI_SERVE_SOCKET_FOLDER_H_

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire::cli {

// A temporary folder for Unix sockets, which only this user can reach. The
// destructor removes it. If the process is killed, the next Create does.
class SocketFolder {
 public:
  static absl::StatusOr<std::unique_ptr<SocketFolder>> Create();

  SocketFolder(const SocketFolder&) = delete;
  SocketFolder& operator=(const SocketFolder&) = delete;
  ~SocketFolder();

  // Where the sockets are to be bound.
  std::filesystem::path worker_socket() const;
  std::filesystem::path client_socket() const;

 private:
  explicit SocketFolder(std::filesystem::path path);

  std::filesystem::path path_;
  FileDescriptor lock_;  // A held lock shows that the owner is alive.
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_SOCKET_FOLDER_H_
