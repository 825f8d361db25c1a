#include "common/hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "common/hub/partial_file.h"
#include "common/json/reader.h"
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
  if (IsDigest(revision)) return revision;
  std::string commit(
      Trimmed(ReadFile(folder_ / "refs" / revision).value_or("")));
  if (!IsDigest(commit)) return std::nullopt;
  return commit;
}

void HubCache::Pin(const std::string& revision,
                   const std::string& commit) const {
  const FileDescriptor lock = Lock("refs", [] {});
  if (CommitOf(revision)) return;
  const fs::path path = folder_ / "refs" / revision;
  unlink(path.c_str());  // The file may exist without a valid commit in it.
  absl::StatusOr<PartialFile> ref = PartialFile::Open(path);
  if (ref.ok() && ref->Append(commit).ok()) ref->Commit().IgnoreError();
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
  const auto tree = JsonReader::Load(folder_ / "trees" / (commit + ".json"));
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

FileDescriptor HubCache::Lock(const std::string& key,
                              const std::function<void()>& on_wait) const {
  FileDescriptor file =
      Touch(locks_ / (key + ".lock")).value_or(FileDescriptor());
  if (flock(file.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) {
    return file;
  }
  on_wait();
  while (flock(file.get(), LOCK_EX) != 0 && errno == EINTR) {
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
  const fs::path relative = blob.lexically_relative(link.parent_path());
  if (symlink(relative.c_str(), link.c_str()) == 0 || IsFile(link)) return link;
  // Where there are no links, or a broken one is in the way, the snapshot holds
  // the file itself. Another process may just have moved it there.
  if (std::rename(blob.c_str(), link.c_str()) == 0) return link;
  absl::Status error = ErrnoError("cannot create " + link.string());
  if (IsFile(link)) return link;
  return error;
}

bool IsDigest(std::string_view text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace quire
