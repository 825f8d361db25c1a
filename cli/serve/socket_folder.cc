#include "cli/serve/socket_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "common/status.h"

namespace quire::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kPrefix[] = "quire-socket-";
constexpr char kWorkerSocket[] = "workers";
constexpr char kClientSocket[] = "clients";

fs::path ParentFolder() {
  // A socket's whole path must fit in 107 bytes.
  constexpr size_t kMaxParentBytes = 79;
  std::error_code error;
  fs::path parent = fs::temp_directory_path(error);
  if (error || parent.is_relative() ||
      parent.native().size() > kMaxParentBytes) {
    return "/tmp";
  }
  return parent;
}

FileDescriptor OpenFolder(const fs::path& path) {
  return FileDescriptor(
      open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

bool NobodyListens(const fs::path& path) {
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.native().copy(address.sun_path, sizeof(address.sun_path) - 1);
  const FileDescriptor probe(
      socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address),
                 sizeof(address)) != 0 &&
         errno == ECONNREFUSED;
}

// A folder is locked before it has a socket, so one with a socket and no lock
// has lost its owner. On some file systems every lock succeeds, so the socket
// must be dead too.
void RemoveAbandonedFolders(const fs::path& parent) {
  std::error_code error;
  for (fs::directory_iterator entry(parent, error);
       entry != fs::directory_iterator(); entry.increment(error)) {
    const fs::path& path = entry->path();
    if (!path.filename().native().starts_with(kPrefix)) continue;
    const FileDescriptor folder = OpenFolder(path);
    if (folder.valid() && flock(folder.get(), LOCK_EX | LOCK_NB) == 0 &&
        NobodyListens(path / kWorkerSocket) &&
        unlinkat(folder.get(), kWorkerSocket, 0) == 0) {
      unlinkat(folder.get(), kClientSocket, 0);
      rmdir(path.c_str());
    }
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<SocketFolder>> SocketFolder::Create() {
  const fs::path parent = ParentFolder();
  RemoveAbandonedFolders(parent);
  std::string path = (parent / kPrefix).string() + "XXXXXX";
  if (mkdtemp(path.data()) == nullptr) {
    return ErrnoError("cannot create a folder in " + parent.string());
  }
  return std::unique_ptr<SocketFolder>(new SocketFolder(path));
}

SocketFolder::SocketFolder(fs::path path)
    : path_(std::move(path)), lock_(OpenFolder(path_)) {
  // Failure is harmless: where folders cannot be locked, none is ever removed
  // as abandoned.
  flock(lock_.get(), LOCK_EX);
}

SocketFolder::~SocketFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path SocketFolder::worker_socket() const { return path_ / kWorkerSocket; }

fs::path SocketFolder::client_socket() const { return path_ / kClientSocket; }

}  // namespace quire::cli
