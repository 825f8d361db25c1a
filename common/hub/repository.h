#ifndef QUIRE_COMMON_HUB_REPOSITORY_H_
#define QUIRE_COMMON_HUB_REPOSITORY_H_

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "common/hub/cache.h"
#include "common/hub/client.h"
#include "common/hub/settings.h"

namespace quire {

// The files of one commit of a Hugging Face repository: from the cache, and
// from the hub only when the cache cannot answer. Names and revisions must be
// plain relative paths. Not thread-safe, but processes may share the cache.
class HubRepository {
 public:
  // A revision that the cache knows keeps the commit that it has there.
  static absl::StatusOr<HubRepository> Open(const HubSettings& settings,
                                            const std::string& id,
                                            const std::string& revision);

  // Returns the file's local path, or nothing if the commit has no such file.
  absl::StatusOr<std::optional<std::filesystem::path>> Fetch(
      const std::string& name);

  // As Fetch, for a file that a model can do without. Offline, one that is not
  // cached counts as absent, with a warning, unless the cache lists it.
  absl::StatusOr<std::optional<std::filesystem::path>> FetchOptional(
      const std::string& name);

  const std::string& commit() const { return commit_; }

 private:
  HubRepository(const HubSettings& settings, const std::string& id);

  absl::StatusOr<std::string> Resolve(const std::string& revision);
  bool CanSkip(const std::string& name);
  // Downloads `file` into the cache, or marks `name` absent if there is no
  // `file`.
  absl::StatusOr<std::optional<std::filesystem::path>> Store(
      const std::string& name, const std::optional<HubFile>& file);
  absl::Status NotCached(const std::string& what) const;

  HubSettings settings_;
  HubCache cache_;
  HubClient client_;
  std::string commit_;
  std::optional<bool> hub_available_;  // Unset until the hub has been tried.
};

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_REPOSITORY_H_
