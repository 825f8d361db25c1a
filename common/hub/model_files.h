#ifndef QUIRE_COMMON_HUB_MODEL_FILES_H_
#define QUIRE_COMMON_HUB_MODEL_FILES_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace quire {

// A model's files, by name: those of a folder, or of a Hugging Face repository,
// downloaded into the standard cache when first asked for. Several processes
// may fetch the same model at once. One object is not thread-safe.
class ModelFiles {
 public:
  // `model` is a folder or a repository id. `revision` applies to the latter.
  static absl::StatusOr<std::unique_ptr<ModelFiles>> Open(
      const std::string& model, const std::string& revision = "main");

  virtual ~ModelFiles() = default;

  // The local path of a whole file, or nothing if the model has no such file.
  // A Git LFS pointer in its place, or a name that leads out of the model, is
  // an error.
  virtual absl::StatusOr<std::optional<std::filesystem::path>> Find(
      const std::string& name) = 0;

  // As Find, but a missing file is an error that names it. Prefer it for a file
  // that must exist: offline, Find treats an uncached file as absent.
  virtual absl::StatusOr<std::filesystem::path> Require(
      const std::string& name);

  // The folder or id, as the user gave it.
  virtual const std::string& name() const = 0;

  // The one commit that all files are from. Empty for a folder.
  virtual std::string commit() const { return ""; }
};

}  // namespace quire

#endif  // QUIRE_COMMON_HUB_MODEL_FILES_H_
