#include "scheduler/engine/metrics/trace_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <system_error>

#include "common/files.h"
#include "common/log.h"
#include "common/status.h"
#include "scheduler/engine/metrics/timeline.h"

namespace quire::scheduler {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kStepName = R"("step")";
constexpr std::string_view kEnding = "\n]\n";
// A trace without steps is shorter than this.
constexpr size_t kHeadBytes = 16 << 10;

// t.json becomes t.1.json, or the first such name that is free.
fs::path FreeName(const fs::path& path) {
  std::error_code ignored;  // Renaming then fails, and says why.
  for (int number = 1;; ++number) {
    fs::path name = path;
    name.replace_extension(
        fmt::format(".{}{}", number, path.extension().native()));
    if (!fs::exists(fs::symlink_status(name, ignored))) return name;
  }
}

}  // namespace

absl::StatusOr<TraceFile> TraceFile::Open(const std::string& path) {
  const std::string name = "the trace " + path;
  // Without O_NONBLOCK, a device could hang here instead of being refused.
  FileDescriptor file(
      open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0644));
  if (!file.valid()) return ErrnoError("opening " + name);
  if (!IsFile(path)) return InvalidArgument("{} is not a regular file", name);
  QUIRE_RETURN_IF_ERROR(LockForWriting(file.get(), name));

  std::string head(kHeadBytes, '\0');
  const ssize_t count = read(file.get(), head.data(), head.size());
  if (count < 0) return ErrnoError("reading " + name);
  head.resize(count);
  // A full disk may have cut the opening short.
  if (!head.starts_with(kTraceOpening) && !kTraceOpening.starts_with(head)) {
    return FailedPrecondition(
        "--trace {} exists and is not a trace: name another file, or remove it",
        path);
  }
  const bool has_steps =
      head.size() == kHeadBytes || head.find(kStepName) != std::string::npos;
  return TraceFile(path, std::move(file), has_steps);
}

absl::Status TraceFile::Rotate() {
  if (!has_steps_) {
    if (ftruncate(file_.get(), 0) == 0) return absl::OkStatus();
    return ErrnoError("writing the trace " + path_);
  }
  // If the path is a symbolic link, its target is renamed, so that the link
  // leads to the new trace.
  std::error_code error;
  const fs::path file = fs::canonical(path_, error);
  const fs::path kept = FreeName(file);
  if (!error) fs::rename(file, kept, error);
  if (error) {
    return FailedPrecondition("cannot move the earlier trace {} aside: {}",
                              path_, error.message());
  }
  LogInfo("the earlier trace is now {}", kept.native());
  QUIRE_ASSIGN_OR_RETURN(*this, Open(path_));
  return absl::OkStatus();
}

absl::Status TraceFile::Append(std::string text) {
  if (text.empty()) return absl::OkStatus();
  text += kEnding;
  absl::Status status = WriteAtEnd(text);
  if (status.ok()) {
    size_ += static_cast<off_t>(text.size() - kEnding.size());
  } else if (size_ > 0 && ftruncate(file_.get(), size_) == 0) {
    // A full disk still has room for what was there before.
    WriteAtEnd(kEnding).IgnoreError();
  }
  return status;
}

absl::Status TraceFile::WriteAtEnd(std::string_view text) const {
  const std::string name = "the trace " + path_;
  if (lseek(file_.get(), size_, SEEK_SET) < 0) {
    return ErrnoError("cannot write " + name);
  }
  return WriteAll(file_.get(), text, name);
}

}  // namespace quire::scheduler
