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

// An NCCL communicator that no peer can hang. One thread uses it, but any may
// call Abort().
//
// It is of NCCL's non-blocking kind, so every call returns at once, and a lock
// can keep calls apart from the abort, as NCCL demands. ncclCommAbort frees the
// device at once, but returns only when no graph holds the communicator's work.
// So it has a thread of its own, and such graphs must go before this object.
class Communicator {
 public:
  // On the current device. It gives up as soon as the meeting breaks.
  static absl::StatusOr<std::unique_ptr<Communicator>> Join(Meeting& meeting);

  // Aborts, as any other way out of a group would wait for the peers.
  ~Communicator();

  // Makes one call of NCCL's, and waits until its work is on the stream.
  absl::Status Call(std::string_view name,
                    const std::function<ncclResult_t(ncclComm_t)>& call);

  // The first error, NCCL's asynchronous ones included. Any error aborts.
  absl::Status Failure() { return Settled("NCCL").status(); }

  // Does not wait.
  void Abort();

 private:
  explicit Communicator(int device);

  absl::Status AwaitPeers(Meeting& meeting);
  // Whether the last call, `name`, has finished.
  absl::StatusOr<bool> Settled(std::string_view name);

  absl::Status Note(ncclResult_t result, std::string_view name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Fail(const absl::Status& failure) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Mutex mutex_;
  // The aborter's, once there is a failure.
  ncclComm_t handle_ ABSL_GUARDED_BY(mutex_) = nullptr;
  absl::Status failure_ ABSL_GUARDED_BY(mutex_);
  std::promise<ncclComm_t> to_abort_ ABSL_GUARDED_BY(mutex_);
  std::thread aborter_;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_COMMUNICATOR_H_
