#ifndef QUIRE_CLI_SERVE_SOCKET_FOLDER_H_
#define QUIRE_CLI_SERVE_SOCKET_FOLDER_H_

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire::cli {

// A temporary folder for Unix sockets, which only this user can reach. It
// goes away with this object or, if the process is killed, when another is
// made.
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
  FileDescriptor lock_;  // Shows that the owner lives.
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_SOCKET_FOLDER_H_
