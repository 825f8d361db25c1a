#include "common/hub/watched_files.h"

#include "common/crypto/content_hash.h"
#include "common/files.h"
#include "common/status.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

// A write sets a file's times when it begins, and may go on for this long.
constexpr std::time_t kMaxWriteSeconds = 3;

bool SameSizeAndTime(const struct stat& a, const struct stat& b) {
  return a.st_size == b.st_size && a.st_mtim.tv_sec == b.st_mtim.tv_sec &&
         a.st_mtim.tv_nsec == b.st_mtim.tv_nsec;
}

absl::Status Changed(const std::string& what) {
  return FailedPrecondition(
      "{} changed while the model was being loaded: start again once nothing "
      "writes to its files",
      what);
}

}  // namespace

absl::StatusOr<std::unique_ptr<WatchedFiles>> WatchedFiles::Open(
    const std::string& model, const std::string& revision) {
  QUIRE_ASSIGN_OR_RETURN(auto files, ModelFiles::Open(model, revision));
  std::unique_ptr<WatchedFiles> watched(
      new WatchedFiles(std::move(files), revision));
  QUIRE_RETURN_IF_ERROR(watched->Require(kModelConfigFile).status());
  return watched;
}

absl::StatusOr<std::optional<fs::path>> WatchedFiles::Find(
    const std::string& name) {
  QUIRE_ASSIGN_OR_RETURN(std::optional<fs::path> path, files_->Find(name));
  if (path) QUIRE_RETURN_IF_ERROR(Watch(name, *path));
  if (!path && commit().empty()) absent_.insert(name);
  return path;
}

absl::StatusOr<fs::path> WatchedFiles::Require(const std::string& name) {
  QUIRE_ASSIGN_OR_RETURN(fs::path path, files_->Require(name));
  QUIRE_RETURN_IF_ERROR(Watch(name, path));
  return path;
}

absl::Status WatchedFiles::Watch(const std::string& name,
                                 const fs::path& path) {
  Record record = {.path = path, .handed_out = std::time(nullptr)};
  if (stat(path.c_str(), &record.info) != 0) {
    return ErrnoError("cannot read " + path.string());
  }
  records_.try_emplace(name, std::move(record));
  return absl::OkStatus();
}

absl::StatusOr<ModelVersion> WatchedFiles::Version() const {
  ModelVersion version;
  if (!commit().empty()) version = {name(), revision_, commit()};
  for (const auto& [file, record] : records_) {
    QUIRE_ASSIGN_OR_RETURN(version.file_hashes[file], HashFile(record.path));
  }
  return version;
}

absl::Status WatchedFiles::CheckUnchanged(
    absl::FunctionRef<bool()> reads_the_same) const {
  for (const std::string& file : absent_) {
    const fs::path path = fs::path(name()) / file;
    if (IsFile(path)) return Changed(path.string());
  }
  bool in_doubt = false;
  for (const auto& [file, record] : records_) {
    struct stat now {};
    if (stat(record.path.c_str(), &now) != 0 ||
        !SameSizeAndTime(now, record.info)) {
      return Changed(record.path.string());
    }
    // A writer can put the old mtime back, but not the old ctime.
    in_doubt |= now.st_ino != record.info.st_ino ||
                now.st_ctime != record.info.st_ctime ||
                now.st_ctime + kMaxWriteSeconds >= record.handed_out;
  }
  if (in_doubt && !reads_the_same()) return Changed(name());
  return absl::OkStatus();
}

absl::Status WatchedFiles::CheckUnchanged(const ModelVersion& version) const {
  for (const auto& [file, record] : records_) {
    if (version.file_hashes.contains(file)) continue;
    return Internal("{} was read too late to be in the model's identity", file);
  }
  return CheckUnchanged([&] {
    const absl::StatusOr<ModelVersion> now = Version();
    return now.ok() && *now == version;
  });
}

absl::StatusOr<std::string> HashFile(const fs::path& path) {
  QUIRE_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  return ContentHash(bytes);
}

}  // namespace quire
