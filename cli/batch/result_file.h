#ifndef QUIRE_CLI_BATCH_RESULT_FILE_H_
#define QUIRE_CLI_BATCH_RESULT_FILE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire::cli {

// The bytes of a batch's OUT: a regular file, which is locked, or a stream.
class ResultFile {
 public:
  // "-" is stdout. Changes nothing in a file that exists. This process's stdout
  // and stderr are streams under any name, since a shell may have opened them
  // for appending.
  static absl::StatusOr<ResultFile> Open(const std::string& path);

  const std::string& name() const { return name_; }
  // The canonical path of a regular file. Empty for a stream.
  const std::string& real_path() const { return real_path_; }
  bool is_new() const { return is_new_; }
  int64_t size() const { return size_; }

  // A failure leaves none of `bytes` in a regular file.
  absl::Status Append(std::string_view bytes);

  // The rest are for a regular file.
  absl::StatusOr<std::string> Read() const;
  absl::Status Truncate(int64_t size);
  absl::Status Sync() const;

 private:
  ResultFile(std::string name, FileDescriptor file)
      : name_(std::move(name)), file_(std::move(file)) {}

  absl::Status CheckUnchanged() const;

  std::string name_;
  FileDescriptor file_;  // None for stdout.
  std::string real_path_;
  bool is_new_ = false;
  int64_t size_ = 0;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_RESULT_FILE_H_
