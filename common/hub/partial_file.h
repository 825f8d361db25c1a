#ifndef QUIRE_COMMON_HUB_PARTIAL_FILE_H_
#define QUIRE_COMMON_HUB_PARTIAL_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/crypto/sha256.h"
#include "common/files.h"

namespace quire {

// A file that grows as "NAME.incomplete", and gets its name only when it is
// whole and on disk. If dropped, it stays there for the next run to continue.
// The caller keeps other writers away.
class PartialFile {
 public:
  // Goes on from what an earlier run left.
  static absl::StatusOr<PartialFile> Open(const std::filesystem::path& target);

  int64_t size() const { return size_; }

  absl::Status Append(std::string_view bytes);
  absl::Status Clear();

  // Names the file. If `sha256` is neither empty nor its digest, clears it
  // instead and returns DataLoss.
  absl::Status Commit(std::string_view sha256 = "");

 private:
  explicit PartialFile(const std::filesystem::path& target);

  absl::Status WriteError() const;

  std::filesystem::path target_;
  std::filesystem::path path_;
  FileDescriptor file_;
  int64_t size_ = 0;
  Sha256 digest_;
};

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_PARTIAL_FILE_H_
