#include "common/hub/partial_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <string>

#include "common/status.h"

namespace quire {

PartialFile::PartialFile(const std::filesystem::path& target)
    : target_(target), path_(target.string() + ".incomplete") {}

absl::StatusOr<PartialFile> PartialFile::Open(
    const std::filesystem::path& target) {
  PartialFile partial(target);
  QUIRE_RETURN_IF_ERROR(MakeFolders(target.parent_path()));
  partial.file_ = FileDescriptor(open(
      partial.path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!partial.file_.valid()) return partial.WriteError();
  std::string piece(1 << 20, '\0');
  while (true) {
    const ssize_t count = read(partial.file_.get(), piece.data(), piece.size());
    if (count == 0) return partial;
    if (count < 0) return ErrnoError("cannot read " + partial.path_.string());
    partial.digest_.Add({piece.data(), static_cast<size_t>(count)});
    partial.size_ += count;
  }
}

absl::Status PartialFile::Append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(file_.get(), bytes.data(), bytes.size());
    if (count < 0) return WriteError();
    digest_.Add(bytes.substr(0, count));
    size_ += count;
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status PartialFile::Clear() {
  if (ftruncate(file_.get(), 0) != 0) return WriteError();
  size_ = 0;
  digest_ = Sha256();
  return absl::OkStatus();
}

absl::Status PartialFile::Commit(std::string_view sha256) {
  const std::string actual = digest_.Finish();
  if (!sha256.empty() && actual != sha256) {
    QUIRE_RETURN_IF_ERROR(Clear());
    return DataLoss("its SHA-256 is {}, but should be {}", actual, sha256);
  }
  // Without the sync, a power cut could leave the name on missing bytes.
  if (fdatasync(file_.get()) != 0 ||
      std::rename(path_.c_str(), target_.c_str()) != 0) {
    return WriteError();
  }
  return absl::OkStatus();
}

absl::Status PartialFile::WriteError() const {
  return ErrnoError("cannot write " + path_.string());
}

}  // namespace quire
