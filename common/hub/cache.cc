#include "common/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "common/hub/partial_file.h"
#include "common/json.h"
#include "common/status.h"
#include "common/text.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

std::string FolderName(std::string_view repository) {
  std::string name = "models";
  for (const std::string_view part : SplitAt(repository, "/")) {
    name.append("--").append(part);
  }
  return name;
}

absl::StatusOr<FileDescriptor> Touch(const fs::path& path) {
  QUIRE_RETURN_IF_ERROR(MakeFolders(path.parent_path()));
  FileDescriptor file(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file.valid()) return ErrnoError("cannot create " + path.string());
  return file;
}

}  // namespace

HubCache::HubCache(const fs::path& root, std::string_view repository)
    : folder_(root / FolderName(repository)),
      locks_(root / ".locks" / FolderName(repository)) {}

std::optional<std::string> HubCache::CommitOf(
    const std::string& revision) const {
  if (IsCommit(revision)) return revision;
  std::string commit(
      Trimmed(ReadFile(folder_ / "refs" / revision).value_or("")));
  if (!IsCommit(commit)) return std::nullopt;
  return commit;
}

absl::StatusOr<std::string> HubCache::Pin(const std::string& revision,
                                          const std::string& commit) const {
  QUIRE_ASSIGN_OR_RETURN(const FileDescriptor lock, Lock("refs", [] {}));
  if (auto recorded = CommitOf(revision)) return *std::move(recorded);
  QUIRE_ASSIGN_OR_RETURN(PartialFile ref,
                         PartialFile::Open(folder_ / "refs" / revision));
  QUIRE_RETURN_IF_ERROR(ref.Clear());
  QUIRE_RETURN_IF_ERROR(ref.Append(commit));
  QUIRE_RETURN_IF_ERROR(ref.Commit());
  return commit;
}

std::optional<fs::path> HubCache::Find(const std::string& commit,
                                       const std::string& name) const {
  fs::path path = folder_ / "snapshots" / commit / name;
  if (!IsFile(path)) return std::nullopt;
  return path;
}

std::optional<bool> HubCache::ExistsOnHub(const std::string& commit,
                                          const std::string& name) const {
  if (IsFile(folder_ / ".no_exist" / commit / name)) return false;
  const auto tree = JsonValue::Load(folder_ / "trees" / (commit + ".json"));
  if (!tree.ok() || (*tree)["format_version"].As<int32_t>().value_or(0) != 1 ||
      !(*tree)["files"].is_object()) {
    return std::nullopt;
  }
  return !(*tree)["files"][name].missing();
}

void HubCache::MarkAbsent(const std::string& commit,
                          const std::string& name) const {
  Touch(folder_ / ".no_exist" / commit / name).IgnoreError();
}

absl::StatusOr<FileDescriptor> HubCache::Lock(
    const std::string& key, const std::function<void()>& on_wait) const {
  const fs::path path = locks_ / (key + ".lock");
  QUIRE_ASSIGN_OR_RETURN(FileDescriptor file, Touch(path));
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0) return file;
  on_wait();
  while (flock(file.get(), LOCK_EX) != 0) {
    if (errno != EINTR) return ErrnoError("cannot lock " + path.string());
  }
  return file;
}

fs::path HubCache::BlobPath(const std::string& etag) const {
  return folder_ / "blobs" / etag;
}

absl::StatusOr<fs::path> HubCache::Link(const std::string& commit,
                                        const std::string& name,
                                        const std::string& etag) const {
  const fs::path blob = BlobPath(etag);
  fs::path link = folder_ / "snapshots" / commit / name;
  if (IsFile(link)) return link;
  QUIRE_RETURN_IF_ERROR(MakeFolders(link.parent_path()));
  unlink(link.c_str());  // One whose blob was deleted.
  const fs::path relative = blob.lexically_relative(link.parent_path());
  // Where there are no links, the snapshot holds the file itself.
  if (symlink(relative.c_str(), link.c_str()) != 0 && errno != EEXIST &&
      std::rename(blob.c_str(), link.c_str()) != 0) {
    return ErrnoError("cannot create " + link.string());
  }
  return link;
}

bool IsHex(std::string_view text, size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace quire
