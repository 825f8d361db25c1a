#ifndef QUIRE_KERNELS_CUDA_STREAM_H_
#define QUIRE_KERNELS_CUDA_STREAM_H_

#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "kernels/cuda/handle.h"
#include "kernels/cuda/launcher.h"
#include "kernels/cuda_module.h"

namespace quire::kernels::cuda {

// The one queue of a back end's work, with the first error of that work. It
// waits by polling: a blocking call could not notice a lost peer.
class Stream {
 public:
  // `device` must be current. It makes a stream of its own, unless it is given
  // one to borrow.
  static absl::StatusOr<std::unique_ptr<Stream>> Create(
      const CudaDevice& device, std::optional<void*> borrowed);

  cudaStream_t get() const { return launcher_.stream; }
  Launcher& launcher() { return launcher_; }

  // Keeps a failure for the next Wait().
  void Note(const absl::Status& status) { error_.Update(status); }

  // While there is a `group_status`, its failure is the stream's too. It must
  // see to it that work which waits for peers then ends.
  void WatchGroup(std::function<absl::Status()> group_status) {
    group_status_ = std::move(group_status);
  }

  // The first failure since the last Wait(). It does not wait.
  absl::Status Failure();

  void Copy(const void* from, int64_t bytes, void* to, cudaMemcpyKind kind);
  // Between views of device memory, of one type and size.
  void Copy(const MatrixView& from, const MatrixView& to);
  void Clear(void* data, int64_t bytes);

  // As Backend's. Even after a failure, Wait() returns with the stream at rest.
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
