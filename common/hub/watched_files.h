#ifndef QUIRE_COMMON_HUB_WATCHED_FILES_H_
#define QUIRE_COMMON_HUB_WATCHED_FILES_H_

#include <sys/stat.h>

#include <ctime>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "common/hub/model_files.h"
#include "common/hub/model_version.h"

namespace quire {

// A model's files, with a record of those that were handed out. The reader can
// then check that none changed while it loaded them, which would mix two
// models.
class WatchedFiles final : public ModelFiles {
 public:
  // As ModelFiles::Open, and starts watching config.json at once.
  static absl::StatusOr<std::unique_ptr<WatchedFiles>> Open(
      const std::string& model, const std::string& revision);

  absl::StatusOr<std::optional<std::filesystem::path>> Find(
      const std::string& name) override;
  absl::StatusOr<std::filesystem::path> Require(
      const std::string& name) override;
  const std::string& name() const override { return files_->name(); }
  std::string commit() const override { return files_->commit(); }

  // Hashes every file handed out so far, so it is too slow for weights.
  absl::StatusOr<ModelVersion> Version() const;

  // Fails if a file has changed or appeared since it was asked for. Sizes and
  // times can show a change but not always rule one out: then `reads_the_same`
  // decides, by reading again what the caller has read.
  absl::Status CheckUnchanged(absl::FunctionRef<bool()> reads_the_same) const;
  // As above, but settles any doubt by comparing the files' hashes with
  // `version`.
  absl::Status CheckUnchanged(const ModelVersion& version) const;

 private:
  struct Record {
    std::filesystem::path path;
    struct stat info {};
    std::time_t handed_out = 0;
  };

  WatchedFiles(std::unique_ptr<ModelFiles> files, std::string revision)
      : files_(std::move(files)), revision_(std::move(revision)) {}

  absl::Status Watch(const std::string& name,
                     const std::filesystem::path& path);

  const std::unique_ptr<ModelFiles> files_;
  const std::string revision_;
  std::map<std::string, Record> records_;  // By name.
  std::set<std::string> absent_;  // Names that a folder was found to lack.
};

// The ContentHash of a file that fits in memory.
absl::StatusOr<std::string> HashFile(const std::filesystem::path& path);

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_WATCHED_FILES_H_
