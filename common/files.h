#ifndef QUIRE_COMMON_FILES_H_
#define QUIRE_COMMON_FILES_H_

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace quire {

// Owns a file descriptor. A negative value means that there is none.
class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept
      : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }
  // Leaves the descriptor to another owner.
  int Release() { return std::exchange(fd_, -1); }

 private:
  int fd_;
};

// Reads a whole file. Errors name the file.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path);

// Whether `path` is a regular file, or a link to one.
bool IsFile(const std::filesystem::path& path);

// Creates a folder and any missing parent folders.
absl::Status MakeFolders(const std::filesystem::path& path);

// The rest work on an open file, which their errors call `name`.

absl::StatusOr<std::string> ReadToEnd(int fd, std::string_view name);

// A failure may leave some of the bytes written.
absl::Status WriteAll(int fd, std::string_view bytes, std::string_view name);

// Locks the file until it is closed or the process ends. Fails only if another
// process holds the lock, so that a file system without locks is still usable.
absl::Status LockForWriting(int fd, std::string_view name);

// Whether `path` names the file that `fd` has open, following links.
bool IsSameFile(int fd, const std::string& path);

}  // namespace quire

#endif  // QUIRE_COMMON_FILES_H_
