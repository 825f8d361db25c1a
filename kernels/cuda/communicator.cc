#include "kernels/cuda/communicator.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "common/status.h"
#include "kernels/cuda/errors.h"
#include "kernels/cuda/polling.h"

namespace quire::kernels::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// While NCCL connects, ranks compare their progress once per round.
constexpr std::chrono::milliseconds kRoundLength(100);
constexpr std::chrono::seconds kConnectTimeout(300);

absl::Status CheckNccl(ncclResult_t result, std::string_view call) {
  if (result == ncclSuccess || result == ncclInProgress) {
    return absl::OkStatus();
  }
  // A peer may have caused these errors, so a new group may succeed.
  const bool remote = result == ncclRemoteError || result == ncclSystemError ||
                      result == ncclInternalError;
  return (remote ? Unavailable : FailedPrecondition)("{}: {} ({})", call,
                                                     ncclGetErrorString(result),
                                                     ncclGetLastError(nullptr));
}

absl::StatusOr<std::string> NewId() {
  ncclUniqueId id = {};
  QUIRE_RETURN_IF_ERROR(CheckNccl(ncclGetUniqueId(&id), "ncclGetUniqueId"));
  return std::string(id.internal, sizeof(id.internal));
}

absl::StatusOr<ncclUniqueId> ShareId(RendezvousGroup& group) {
  QUIRE_ASSIGN_OR_RETURN(
      const std::vector<std::string> offers,
      group.AllGather(group.rank() == 0 ? NewId() : std::string()));
  ncclUniqueId id = {};
  if (offers[0].size() != sizeof(id.internal)) {
    return FailedPrecondition(
        "rank 0 offers no NCCL id: --device must be the same on every rank");
  }
  std::memcpy(id.internal, offers[0].data(), sizeof(id.internal));
  return id;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Communicator>> Communicator::Join(
    RendezvousGroup& group) {
  int device = 0;
  QUIRE_RETURN_IF_ERROR(QUIRE_CUDA_CALL(cudaGetDevice, &device));
  QUIRE_ASSIGN_OR_RETURN(const ncclUniqueId id, ShareId(group));

  std::unique_ptr<Communicator> self(new Communicator(device));
  {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    const MutexLock lock(self->mutex_);
    const ncclResult_t began = ncclCommInitRankConfig(
        &self->handle_, group.num_ranks(), id, group.rank(), &config);
    // AwaitPeers() reports a failure to the peers, in the next round.
    self->NoteError(began, "ncclCommInitRankConfig").IgnoreError();
  }
  QUIRE_RETURN_IF_ERROR(self->AwaitPeers(group));
  return self;
}

// The aborter selects its device now, or NCCL would create a context on device
// 0. Doing so at the time of the abort could deadlock: a CUDA call may wait for
// a thread that is stuck behind NCCL's kernels, which only ncclCommAbort ends.
Communicator::Communicator(int device) {
  std::promise<void> has_device;
  const std::future<void> ready = has_device.get_future();
  aborter_ = std::thread([device, has_device = std::move(has_device),
                          to_abort = to_abort_.get_future()]() mutable {
    cudaSetDevice(device);
    has_device.set_value();
    if (ncclComm_t handle = to_abort.get()) ncclCommAbort(handle);
  });
  ready.wait();
}

Communicator::~Communicator() {
  Abort();
  aborter_.join();
}

// NCCL would wait for a lost peer for ever, but a rendezvous round fails.
absl::Status Communicator::AwaitPeers(RendezvousGroup& group) {
  const auto deadline = Clock::now() + kConnectTimeout;
  const std::string connected = "connected";
  while (Clock::now() < deadline) {
    const auto round_end = Clock::now() + kRoundLength;
    bool settled = false;
    const absl::Status status = PollUntil([&]() -> absl::StatusOr<bool> {
      QUIRE_ASSIGN_OR_RETURN(settled, IsFinished("ncclCommInitRankConfig"));
      return settled || Clock::now() >= round_end;
    });
    absl::StatusOr<std::string> offer = settled ? connected : "";
    if (!status.ok()) offer = status;
    QUIRE_ASSIGN_OR_RETURN(const auto offers, group.AllGather(offer));
    if (std::ranges::count(offers, connected) == group.num_ranks()) {
      return absl::OkStatus();
    }
  }
  return DeadlineExceeded(
      "NCCL did not connect the ranks in {} s; NCCL_DEBUG=INFO shows why",
      kConnectTimeout.count());
}

absl::Status Communicator::Call(
    std::string_view name,
    const std::function<ncclResult_t(ncclComm_t)>& call) {
  {
    const MutexLock lock(mutex_);
    QUIRE_RETURN_IF_ERROR(failure_);
    QUIRE_RETURN_IF_ERROR(NoteError(call(handle_), name));
  }
  return PollUntil([&] { return IsFinished(name); });
}

void Communicator::Abort() {
  const MutexLock lock(mutex_);
  Fail(Aborted("the collective was aborted"));
}

absl::StatusOr<bool> Communicator::IsFinished(std::string_view name) {
  const MutexLock lock(mutex_);
  QUIRE_RETURN_IF_ERROR(failure_);
  ncclResult_t state = ncclSuccess;
  QUIRE_RETURN_IF_ERROR(NoteError(ncclCommGetAsyncError(handle_, &state),
                                  "ncclCommGetAsyncError"));
  QUIRE_RETURN_IF_ERROR(NoteError(state, name));
  return state == ncclSuccess;
}

absl::Status Communicator::NoteError(ncclResult_t result,
                                     std::string_view name) {
  absl::Status status = CheckNccl(result, name);
  if (!status.ok()) Fail(status);
  return status;
}

void Communicator::Fail(const absl::Status& failure) {
  if (!failure_.ok()) return;
  failure_ = failure;
  to_abort_.set_value(handle_);
}

}  // namespace quire::kernels::cuda
