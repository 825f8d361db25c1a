#ifndef QUIRE_CLI_BATCH_RESULT_FILE_H_
#define QUIRE_CLI_BATCH_RESULT_FILE_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire::cli {

// Writes rows in the order of their indexes, each as soon as those before it
// are there. What the file held goes only when there is a row to replace it.
class ResultFile {
 public:
  // "-" is stdout for `path`, and stdin for `input_path`. Refuses the input
  // under any name.
  static absl::StatusOr<ResultFile> Open(const std::string& path,
                                         const std::string& input_path);

  absl::Status Add(size_t index, std::string row);

  // Writes, in order, the rows that still wait for earlier ones.
  absl::Status Flush();

  size_t rows_written() const { return written_; }

 private:
  ResultFile(std::string path, FileDescriptor file)
      : path_(std::move(path)), file_(std::move(file)) {}

  absl::Status DropOldContents();
  absl::Status WriteFirst();

  std::string path_;
  FileDescriptor file_;  // None for stdout.
  std::map<size_t, std::string> waiting_;
  size_t written_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_RESULT_FILE_H_
