#ifndef QUIRE_KERNELS_CUDA_STREAM_H_
#define QUIRE_KERNELS_CUDA_STREAM_H_

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/cuda/handle.h"
#include "kernels/cuda/launcher.h"
#include "kernels/cuda_module.h"
#include "kernels/device.h"

namespace quire::kernels::cuda {

// A back end's CUDA stream, and the first error of the work on it. Waits poll,
// because a blocking call could not notice a lost peer.
class Stream {
 public:
  // Creates a stream, or wraps `borrowed` if given. `device` must be current.
  static absl::StatusOr<std::unique_ptr<Stream>> Create(
      const CudaDevice& device, std::optional<void*> borrowed);

  cudaStream_t get() const { return launcher_.stream; }
  Launcher& launcher() { return launcher_; }

  // Keeps a failure for the next Wait().
  void NoteError(const absl::Status& status) { error_.Update(status); }

  // Makes a failure of `group_status`, if it is not null, the stream's failure
  // too. When it fails, it must also abort any work that is waiting for peers.
  void WatchGroup(std::function<absl::Status()> group_status) {
    group_status_ = std::move(group_status);
  }

  // Returns the first failure since the last Wait(), without waiting.
  absl::Status Failure();

  void Copy(const void* from, int64_t bytes, void* to, cudaMemcpyKind kind);
  // Copies between views of device memory that have the same type and size.
  void Copy(const MatrixView& from, const MatrixView& to);
  void Clear(void* data, int64_t bytes);

  // These implement Device. Wait() drains the stream even after a failure.
  absl::Status Wait();
  absl::StatusOr<std::unique_ptr<Event>> NewEvent();
  absl::StatusOr<std::unique_ptr<Graph>> Capture(
      const std::function<absl::Status()>& calls);

 private:
  Stream() = default;

  Handle<cudaStream_t, cudaStreamDestroy> owned_;
  Launcher launcher_;
  absl::Status error_;
  std::function<absl::Status()> group_status_;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_STREAM_H_
