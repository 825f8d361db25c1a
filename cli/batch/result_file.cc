#include "cli/batch/result_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>
#include <tuple>

#include "cli/output.h"
#include "common/files.h"
#include "common/status.h"

namespace quire::cli {

absl::StatusOr<ResultFile> ResultFile::Open(const std::string& path) {
  if (path == "-" || IsSameFile(STDOUT_FILENO, path)) {
    return ResultFile(path, FileDescriptor());
  }
  if (IsSameFile(STDERR_FILENO, path)) {
    FileDescriptor copy(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
    if (!copy.valid()) return ErrnoError("cannot write " + path);
    return ResultFile(path, std::move(copy));
  }
  struct stat info {};
  const bool exists = stat(path.c_str(), &info) == 0;
  if (exists && S_ISBLK(info.st_mode)) {
    return InvalidArgument("{} is a disk, which is never overwritten", path);
  }
  // A file that is open but deleted, as /dev/fd/3 may be, has no folder for a
  // journal.
  const bool stream = exists && (!S_ISREG(info.st_mode) || info.st_nlink == 0);
  const int access = stream ? O_WRONLY : O_RDWR | O_CREAT;
  FileDescriptor file(open(path.c_str(), access | O_APPEND | O_CLOEXEC, 0666));
  if (!file.valid()) return ErrnoError("cannot write " + path);
  ResultFile result(path, std::move(file));
  if (stream) return result;

  QUIRE_RETURN_IF_ERROR(LockForWriting(result.file_.get(), path));
  std::error_code error;
  result.real_path_ = std::filesystem::canonical(path, error);
  if (error) {
    return FailedPrecondition("cannot find {}: {}", path, error.message());
  }
  result.size_ = lseek(result.file_.get(), 0, SEEK_END);
  result.is_new_ = !exists && result.size_ == 0;
  return result;
}

absl::Status ResultFile::Append(std::string_view bytes) {
  if (!file_.valid()) return PrintResult(bytes);
  if (real_path_.empty()) return WriteAll(file_.get(), bytes, name_);
  QUIRE_RETURN_IF_ERROR(CheckUnchanged());
  absl::Status status = WriteAll(file_.get(), bytes, name_);
  if (status.ok()) {
    size_ += std::ssize(bytes);
  } else {
    std::ignore = ftruncate(file_.get(), size_);
  }
  return status;
}

absl::StatusOr<std::string> ResultFile::Read() const {
  if (lseek(file_.get(), 0, SEEK_SET) != 0) {
    return ErrnoError("cannot read " + name_);
  }
  return ReadToEnd(file_.get(), name_);
}

absl::Status ResultFile::Truncate(int64_t size) {
  QUIRE_RETURN_IF_ERROR(CheckUnchanged());
  if (ftruncate(file_.get(), size) != 0) {
    return ErrnoError("cannot write " + name_);
  }
  size_ = size;
  return absl::OkStatus();
}

absl::Status ResultFile::Sync() const {
  if (fdatasync(file_.get()) == 0) return absl::OkStatus();
  return ErrnoError("cannot write " + name_);
}

// Editors and shells take no lock, and some file systems have none.
absl::Status ResultFile::CheckUnchanged() const {
  if (IsSameFile(file_.get(), real_path_) &&
      lseek(file_.get(), 0, SEEK_END) == size_) {
    return absl::OkStatus();
  }
  return Aborted("{} was changed, moved or deleted while this batch ran",
                 name_);
}

}  // namespace quire::cli
