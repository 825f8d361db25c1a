#ifndef QUIRE_COMMON_HUB_PARTIAL_FILE_H_
#define QUIRE_COMMON_HUB_PARTIAL_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "common/crypto/digest.h"
#include "common/files.h"

namespace quire {

// A file that grows as "NAME.quire-PID-RANDOM.incomplete", and gets its name
// only when it is whole, checked and on disk. An unfinished file stays on disk,
// for the next run to resume from.
// No other process writes to the file, so it is safe even where locks do not
// work. There, a process on another host may mistake it for abandoned and
// remove it. A call then fails as Aborted, and the caller starts again.
class PartialFile {
 public:
  enum class Abandoned { kRemove, kKeep };

  // If `etag` is a digest, the new file starts as a copy of the longest partial
  // file of `target`. That is safe because Commit checks the digest.
  static absl::StatusOr<PartialFile> Open(
      const std::filesystem::path& target, const std::string& etag = "",
      Abandoned abandoned = Abandoned::kRemove);

  PartialFile(PartialFile&&) = default;
  ~PartialFile();

  int64_t size() const { return size_; }

  absl::Status Append(std::string_view bytes);
  absl::Status Clear();

  // Gives the file the target's name, unless the target exists by now, and
  // removes all partial files of the target. If the ETag is a digest that does
  // not match, clears the file instead and returns DataLoss.
  absl::Status Commit();

 private:
  PartialFile(const std::filesystem::path& target, const std::string& etag);

  // The target's other partial files, the longest first.
  std::vector<std::filesystem::path> OtherPartialFiles() const;
  absl::Status CheckEtag();
  absl::Status WriteError() const;

  std::filesystem::path target_;
  std::string etag_;
  std::filesystem::path path_;
  FileDescriptor file_;
  int64_t size_ = 0;
  Digest digest_;
};

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_PARTIAL_FILE_H_
