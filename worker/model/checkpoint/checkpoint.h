#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_CHECKPOINT_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_CHECKPOINT_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "common/hub/model_files.h"
#include "kernels/dtype.h"
#include "worker/model/checkpoint/safetensors.h"

namespace quire::worker {

// A model's tensors, from the files that transformers would read: the one that
// config.json's transformers_weights names, or else model.safetensors, or else
// the shards of model.safetensors.index.json. Prefixes that wrappers such as
// torch.compile add are removed from the tensors' names.
class Checkpoint {
 public:
  // Fetches and maps the files, and reads only their headers, except that F64
  // tensors are copied as F32. A model with an adapter is refused.
  static absl::StatusOr<Checkpoint> Open(ModelFiles& files);

  const TensorMap& tensors() const { return tensors_; }

  // The type of most of the weights' bytes. The type that config.json states is
  // often absent, and sometimes wrong.
  kernels::DType dtype() const;

  // Makes the tensor's pages no longer resident.
  void DropPages(const Tensor& tensor) const;

 private:
  Checkpoint() = default;

  absl::Status AddFile(const std::filesystem::path& path);
  absl::Status AddShards(const std::filesystem::path& index, ModelFiles& files);
  void NarrowDoubles();

  std::vector<SafetensorsFile> files_;
  std::vector<std::vector<float>> narrowed_;
  TensorMap tensors_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_CHECKPOINT_H_
