#ifndef QUIRE_WORKER_RUNTIME_MODEL_SOURCE_H_
#define QUIRE_WORKER_RUNTIME_MODEL_SOURCE_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "common/flags/service_flags.h"
#include "common/hub/model_version.h"
#include "common/hub/watched_files.h"

namespace quire::worker {

// A worker's own copy of the model that its scheduler serves.
class ModelSource {
 public:
  // Opens the model that `flags` name. If `served` is from the same repository,
  // it is opened at that commit, wherever the branch is by now.
  static absl::StatusOr<ModelSource> Open(const ModelFlags& flags,
                                          const ModelVersion& served);

  // These fail if the scheduler has read something else: in config.json, or in
  // any of its other files that this copy has too.
  absl::Status CheckConfig(const ModelVersion& served) const;
  absl::Status CheckOtherFiles(const ModelVersion& served);

  // Whether Open() would now give the same commit or folder.
  bool IsFor(const ModelVersion& served) const {
    return served.commit == served_commit_;
  }

  // Fails unless the files are as they were when their weights had this hash.
  absl::Status CheckUnchanged(const std::string& weights_hash, int threads);

  ModelFiles& files() { return *files_; }

 private:
  ModelSource(std::unique_ptr<WatchedFiles> files, std::string served_commit)
      : files_(std::move(files)), served_commit_(std::move(served_commit)) {}

  absl::StatusOr<std::string> HashConfig();

  std::unique_ptr<WatchedFiles> files_;
  std::string served_commit_;
  std::string config_hash_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_MODEL_SOURCE_H_
