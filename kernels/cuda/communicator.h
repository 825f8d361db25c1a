#ifndef QUIRE_KERNELS_CUDA_COMMUNICATOR_H_
#define QUIRE_KERNELS_CUDA_COMMUNICATOR_H_

#include <nccl.h>

#include <functional>
#include <future>
#include <memory>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "common/mutex.h"
#include "kernels/collective/rendezvous_group.h"

namespace quire::kernels::cuda {

// An NCCL communicator that cannot hang on a lost peer. One thread uses it, but
// any thread may call Abort().
//
// It uses NCCL's non-blocking mode, so every call returns at once and a lock
// can keep calls from overlapping the abort, as NCCL requires. ncclCommAbort
// unblocks the device at once, but returns only when no graph holds NCCL's
// work. So it runs on its own thread, and such graphs must be destroyed first.
class Communicator {
 public:
  // Connects on the current device. Fails as soon as the rendezvous does.
  static absl::StatusOr<std::unique_ptr<Communicator>> Join(
      RendezvousGroup& group);

  // Aborts, since any other way to leave a group would wait for the peers.
  ~Communicator();

  // Makes one NCCL call, and waits until its work is queued on the stream.
  absl::Status Call(std::string_view name,
                    const std::function<ncclResult_t(ncclComm_t)>& call);

  // Returns the first error, including asynchronous ones. Any error aborts.
  absl::Status Failure() { return IsFinished("NCCL").status(); }

  // Starts the abort, without waiting for it.
  void Abort();

 private:
  explicit Communicator(int device);

  absl::Status AwaitPeers(RendezvousGroup& group);
  // Returns whether the last call has finished. Errors are labelled `name`.
  absl::StatusOr<bool> IsFinished(std::string_view name);

  absl::Status NoteError(ncclResult_t result, std::string_view name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Fail(const absl::Status& failure) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  // After a failure, the aborter thread owns the handle.
  ncclComm_t handle_ ABSL_GUARDED_BY(mutex_) = nullptr;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  std::promise<ncclComm_t> to_abort_ ABSL_GUARDED_BY(mutex_);
  std::thread aborter_;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_COMMUNICATOR_H_
