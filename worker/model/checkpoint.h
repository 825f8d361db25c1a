#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "common/hub/model_files.h"
#include "kernels/dtype.h"
#include "worker/model/safetensors.h"

namespace quire::worker {

// A model's tensors: those of model.safetensors, or else those that
// model.safetensors.index.json lists. No other file is looked at.
class Checkpoint {
 public:
  // Fetches and maps the files, and reads their headers alone.
  static absl::StatusOr<Checkpoint> Open(ModelFiles& files);

  const TensorMap& tensors() const { return tensors_; }

  // The type of most of the weights' bytes. config.json's word for it is often
  // absent, and sometimes wrong.
  kernels::DType dtype() const;

  // Makes the tensor's pages no longer resident.
  void DropPages(const Tensor& tensor) const;

 private:
  Checkpoint() = default;

  absl::Status AddShards(const std::filesystem::path& index, ModelFiles& files);

  std::vector<SafetensorsFile> files_;
  TensorMap tensors_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_H_
