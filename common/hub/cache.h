// One repository's part of the cache that huggingface_hub also uses:
//
//   models--OWNER--NAME/blobs/ETAG              a file's bytes
//                       snapshots/COMMIT/FILE   a link to them
//                       refs/REVISION           the commit of a branch or tag
//                       .no_exist/COMMIT/FILE   marks a file as not there
//                       trees/COMMIT.json       lists a commit's files
//   .locks/models--OWNER--NAME/ETAG.lock        held while a blob is written
// Reading needs no lock and no write permission. All names must be plain
// relative paths.

#ifndef QUIRE_COMMON_HUB_CACHE_H_
#define QUIRE_COMMON_HUB_CACHE_H_

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire {

class HubCache {
 public:
  HubCache(const std::filesystem::path& root, std::string_view repository);

  std::optional<std::string> CommitOf(const std::string& revision) const;

  // Records `commit` for `revision`, unless one is recorded already. Failures
  // are ignored.
  void Pin(const std::string& revision, const std::string& commit) const;

  // The path of a file, if it has been downloaded completely.
  std::optional<std::filesystem::path> Find(const std::string& commit,
                                            const std::string& name) const;

  // Whether the commit has such a file on the hub, if the cache can tell.
  std::optional<bool> ExistsOnHub(const std::string& commit,
                                  const std::string& name) const;

  // Records that the hub has no such file. Does nothing in a read-only cache.
  void MarkAbsent(const std::string& commit, const std::string& name) const;

  // Holds a lock until the descriptor closes. Calls `on_wait` first if another
  // process has it. Locks only prevent duplicate downloads, so if locking
  // fails, the caller continues without the lock.
  FileDescriptor Lock(const std::string& key,
                      const std::function<void()>& on_wait) const;

  std::filesystem::path BlobPath(const std::string& etag) const;

  // Links a blob into the commit's snapshot as `name`, and returns the link's
  // path.
  absl::StatusOr<std::filesystem::path> Link(const std::string& commit,
                                             const std::string& name,
                                             const std::string& etag) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

// Whether `text` is a SHA-1 or a SHA-256 in lower-case hex, as commit ids and
// the hub's ETags are.
bool IsDigest(std::string_view text);

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_CACHE_H_
