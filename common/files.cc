#include "common/files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "common/status.h"

namespace quire {

FileDescriptor::~FileDescriptor() {
  if (valid()) close(fd_);
}

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.valid()) return ErrnoError("cannot read " + path.string());
  return ReadToEnd(file.get(), path.native());
}

bool IsFile(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

absl::Status MakeFolders(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (!error) return absl::OkStatus();
  return FailedPrecondition("cannot create {}: {}", path.string(),
                            error.message());
}

absl::StatusOr<std::string> ReadToEnd(int fd, std::string_view name) {
  // Pipes and files in /proc report no size.
  std::string bytes;
  std::array<char, 1 << 16> piece;
  while (const ssize_t count = read(fd, piece.data(), piece.size())) {
    if (count > 0) {
      bytes.append(piece.data(), count);
    } else if (errno != EINTR) {
      return ErrnoError(fmt::format("cannot read {}", name));
    }
  }
  return bytes;
}

absl::Status WriteAll(int fd, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      return ErrnoError(fmt::format("cannot write {}", name));
    }
  }
  return absl::OkStatus();
}

absl::Status LockForWriting(int fd, std::string_view name) {
  if (flock(fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
    return absl::OkStatus();
  }
  return FailedPrecondition("{} is in use: another process is writing it",
                            name);
}

bool IsSameFile(int fd, const std::string& path) {
  struct stat opened {};
  struct stat named {};
  return fstat(fd, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

}  // namespace quire
