#include "cli/batch/result_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <tuple>
#include <utility>

#include "cli/output.h"
#include "common/status.h"

namespace quire::cli {
namespace {

// False if there is no such file, or it is a pipe or a device.
bool DescribeFile(const std::string& path, int standard_fd, struct stat* info) {
  const int error =
      path == "-" ? fstat(standard_fd, info) : stat(path.c_str(), info);
  return error == 0 && S_ISREG(info->st_mode);
}

}  // namespace

absl::StatusOr<ResultFile> ResultFile::Open(const std::string& path,
                                            const std::string& input_path) {
  struct stat in {};
  struct stat out {};
  if (DescribeFile(input_path, STDIN_FILENO, &in) &&
      DescribeFile(path, STDOUT_FILENO, &out) && in.st_dev == out.st_dev &&
      in.st_ino == out.st_ino) {
    return InvalidArgument(
        "{} is the input, which is never overwritten; name another OUT",
        path == "-" ? "stdout" : path);
  }
  if (path == "-") return ResultFile(path, FileDescriptor());
  FileDescriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!file.valid()) return ErrnoError("cannot write " + path);
  return ResultFile(path, std::move(file));
}

absl::Status ResultFile::Add(size_t index, std::string row) {
  waiting_.emplace(index, std::move(row));
  while (!waiting_.empty() && waiting_.begin()->first == written_) {
    QUIRE_RETURN_IF_ERROR(WriteFirst());
  }
  return absl::OkStatus();
}

absl::Status ResultFile::Flush() {
  while (!waiting_.empty()) QUIRE_RETURN_IF_ERROR(WriteFirst());
  return absl::OkStatus();
}

absl::Status ResultFile::DropOldContents() {
  if (written_ > 0 || !file_.valid()) return absl::OkStatus();
  // A pipe or a device has nothing to drop.
  if (ftruncate(file_.get(), 0) == 0 || errno == EINVAL) {
    return absl::OkStatus();
  }
  return ErrnoError("cannot write " + path_);
}

absl::Status ResultFile::WriteFirst() {
  QUIRE_RETURN_IF_ERROR(DropOldContents());
  const std::string& row = waiting_.begin()->second;
  if (!file_.valid()) QUIRE_RETURN_IF_ERROR(PrintResult(row));
  for (size_t done = 0; file_.valid() && done < row.size();) {
    const ssize_t count =
        write(file_.get(), row.data() + done, row.size() - done);
    if (count >= 0) {
      done += count;
    } else if (errno != EINTR) {
      absl::Status error = ErrnoError("cannot write " + path_);
      // Leave whole rows only, and write no more after the gap.
      std::ignore = ftruncate(file_.get(), bytes_);
      waiting_.clear();
      return error;
    }
  }
  bytes_ += std::ssize(row);
  ++written_;
  waiting_.erase(waiting_.begin());
  return absl::OkStatus();
}

}  // namespace quire::cli
