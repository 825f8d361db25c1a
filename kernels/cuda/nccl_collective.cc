#include "kernels/cuda/nccl_collective.h"

#include <utility>

#include "common/status.h"
#include "kernels/collective/rendezvous_group.h"
#include "kernels/cuda/communicator.h"
#include "kernels/cuda/memory.h"

namespace quire::kernels::cuda {
namespace {

class NcclCollective final : public Collective {
 public:
  NcclCollective(Stream& stream, const NcclOptions& options, Buffer shards,
                 std::unique_ptr<Communicator> communicator)
      : stream_(stream),
        options_(options),
        shards_(std::move(shards)),
        communicator_(std::move(communicator)) {
    stream_.WatchGroup([this] { return communicator_->Failure(); });
  }

  ~NcclCollective() override {
    Abort();
    // Clear this group's failures, so that the next does not inherit them.
    stream_.Wait().IgnoreError();
    stream_.WatchGroup(nullptr);
  }

  std::string_view name() const override { return "nccl"; }

  absl::Status AllReduce(float* data, int64_t count) override {
    return communicator_->Call("ncclAllReduce", [&](ncclComm_t comm) {
      return ncclAllReduce(data, data, count, ncclFloat, ncclSum, comm,
                           stream_.get());
    });
  }

  // NCCL moves only contiguous memory, so shards pass through `shards_`.
  absl::Status GatherColumns(const MatrixView& shard,
                             const MatrixView& whole) override {
    const int64_t count = int64_t{shard.rows} * shard.cols;
    QUIRE_CHECK(count <= options_.gather_elements);
    const auto place_of = [&](int rank) {
      return MatrixView{DataOf<float>(shards_) + rank * count, DType::kF32,
                        shard.rows, shard.cols, shard.cols};
    };
    const MatrixView own = place_of(options_.rank);
    stream_.Copy(shard, own);
    QUIRE_RETURN_IF_ERROR(
        communicator_->Call("ncclAllGather", [&](ncclComm_t comm) {
          return ncclAllGather(own.data, shards_.get(), count, ncclFloat, comm,
                               stream_.get());
        }));
    if (options_.rank != 0) return absl::OkStatus();
    stream_.Copy(shard, whole.Cols(0, shard.cols));
    for (int rank = 1; rank < options_.num_ranks; ++rank) {
      stream_.Copy(place_of(rank), whole.Cols(rank * shard.cols, shard.cols));
    }
    return absl::OkStatus();
  }

  absl::Status Broadcast(void* data, int64_t bytes) override {
    return communicator_->Call("ncclBroadcast", [&](ncclComm_t comm) {
      return ncclBroadcast(data, data, bytes, ncclUint8, /*root=*/0, comm,
                           stream_.get());
    });
  }

  void Abort() override { communicator_->Abort(); }

 private:
  Stream& stream_;
  const NcclOptions options_;
  const Buffer shards_;
  const std::unique_ptr<Communicator> communicator_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Collective>> ConnectNccl(
    Stream& stream, const NcclOptions& options, const Rendezvous& rendezvous) {
  if (options.rank < 0 || options.rank >= options.num_ranks) {
    return InvalidArgument("there is no rank {} among {} ranks", options.rank,
                           options.num_ranks);
  }
  RendezvousGroup group(options.rank, options.num_ranks, rendezvous);
  QUIRE_ASSIGN_OR_RETURN(auto communicator, Communicator::Join(group));
  auto shards = AllocateOnDevice(options.gather_elements * options.num_ranks *
                                 sizeof(float));
  QUIRE_RETURN_IF_ERROR(group.Agree(shards.status()));
  return std::make_unique<NcclCollective>(stream, options, *std::move(shards),
                                          std::move(communicator));
}

}  // namespace quire::kernels::cuda
