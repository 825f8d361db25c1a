#include "common/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <system_error>

#include "common/open_file.h"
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

}  // namespace quire
