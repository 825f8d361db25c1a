#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_TRACE_FILE_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_TRACE_FILE_H_

#include <sys/types.h>

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire::scheduler {

// The file of a trace: a JSON array that is closed after every append.
class TraceFile {
 public:
  // Opens and locks the file, as Trace::Open describes.
  static absl::StatusOr<TraceFile> Open(const std::string& path);

  // Leaves the file empty. An earlier trace that has steps is renamed first.
  absl::Status Rotate();

  absl::Status Append(std::string text);

 private:
  TraceFile(std::string path, FileDescriptor file, bool has_steps)
      : path_(std::move(path)), file_(std::move(file)), has_steps_(has_steps) {}

  absl::Status WriteAtEnd(std::string_view text) const;

  std::string path_;
  FileDescriptor file_;
  bool has_steps_;  // Whether an earlier server wrote steps to the file.
  off_t size_ = 0;  // Excludes the closing bracket.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_TRACE_FILE_H_
