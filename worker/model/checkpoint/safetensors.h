#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_SAFETENSORS_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_SAFETENSORS_H_

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>

#include "absl/status/statusor.h"
#include "worker/model/checkpoint/safetensors_header.h"

namespace quire::worker {

// A .safetensors file, mapped into memory: only the pages that are read become
// resident. Its tensors stay valid while it lives, even if it is moved.
class SafetensorsFile {
 public:
  // Errors name the file.
  static absl::StatusOr<SafetensorsFile> Open(
      const std::filesystem::path& path);

  const TensorMap& tensors() const { return tensors_; }

  // If `tensor` is one of this file's, makes its pages no longer resident.
  // They can still be read.
  void DropPages(const Tensor& tensor) const;

 private:
  SafetensorsFile() = default;

  std::unique_ptr<std::byte, std::function<void(std::byte*)>> mapping_;
  size_t size_ = 0;
  TensorMap tensors_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_SAFETENSORS_H_
