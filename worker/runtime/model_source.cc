#include "worker/runtime/model_source.h"

#include "common/status.h"
#include "worker/model/checkpoint/checkpoint.h"
#include "worker/model/checkpoint/weights_hasher.h"

namespace quire::worker {
namespace {

absl::Status Differs(const ModelFiles& files, const std::string& name) {
  return FailedPrecondition(
      "the worker has another model than the scheduler: {} of {} is not the "
      "one that the scheduler read when it started",
      name, files.name());
}

}  // namespace

absl::StatusOr<ModelSource> ModelSource::Open(const ModelFlags& flags,
                                              const ModelVersion& served) {
  const bool same_repository = flags.model == served.repository;
  // A revision that was asked of this worker alone is not silently replaced.
  const bool follows =
      same_repository && (flags.revision == served.revision ||
                          flags.revision == ModelFlags().revision);
  auto files =
      WatchedFiles::Open(flags.model, follows ? served.commit : flags.revision);
  if (!files.ok() && follows) {
    return WithContext(files.status(),
                       "the scheduler serves commit " + served.commit);
  }
  if (!files.ok()) return files.status();
  const std::string commit = (*files)->commit();
  if (same_repository && !commit.empty() && commit != served.commit) {
    return FailedPrecondition(
        "the worker has another model than the scheduler: its --revision {} is "
        "commit {}, and the scheduler serves {}",
        flags.revision, commit, served.commit);
  }
  ModelSource source(*std::move(files), served.commit);
  QUIRE_ASSIGN_OR_RETURN(source.config_hash_, source.HashConfig());
  return source;
}

absl::Status ModelSource::CheckConfig(const ModelVersion& served) const {
  const auto theirs = served.file_hashes.find(kModelConfigFile);
  if (theirs == served.file_hashes.end() || theirs->second == config_hash_) {
    return absl::OkStatus();
  }
  return Differs(*files_, kModelConfigFile);
}

absl::Status ModelSource::CheckOtherFiles(const ModelVersion& served) {
  // One commit has one set of files, so there is no need to fetch them.
  if (!served.commit.empty() && served.commit == files_->commit()) {
    return absl::OkStatus();
  }
  for (const auto& [name, theirs] : served.file_hashes) {
    QUIRE_ASSIGN_OR_RETURN(const auto path, files_->Find(name));
    if (!path) continue;
    QUIRE_ASSIGN_OR_RETURN(const std::string ours, HashFile(*path));
    if (ours != theirs) return Differs(*files_, name);
  }
  return absl::OkStatus();
}

absl::Status ModelSource::CheckUnchanged(const std::string& weights_hash,
                                         int threads) {
  return files_->CheckUnchanged([&] {
    const absl::StatusOr<Checkpoint> checkpoint = Checkpoint::Open(*files_);
    return checkpoint.ok() && HashConfig().value_or("") == config_hash_ &&
           WeightsHasher(*checkpoint, threads).Finish() == weights_hash;
  });
}

absl::StatusOr<std::string> ModelSource::HashConfig() {
  QUIRE_ASSIGN_OR_RETURN(const auto path, files_->Require(kModelConfigFile));
  return HashFile(path);
}

}  // namespace quire::worker
