#include "kernels/collective/host_collective.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "common/status.h"

namespace quire::kernels {
namespace {

// 16 bytes are enough: reading other cores' caches is the bottleneck.
using FloatVector = float __attribute__((vector_size(16)));

// Sums the terms at index `i`, in rank order. Value is a float or a vector.
template <typename Value>
void SumAt(std::span<const float* const> terms, int64_t i, float* sums) {
  Value sum;
  std::memcpy(&sum, terms[0] + i, sizeof(sum));
  for (size_t rank = 1; rank < terms.size(); ++rank) {
    Value term;
    std::memcpy(&term, terms[rank] + i, sizeof(term));
    sum += term;
  }
  std::memcpy(sums + i, &sum, sizeof(sum));
}

void Sum(std::span<const float* const> terms, int64_t count, float* sums) {
  constexpr int64_t kLanes = sizeof(FloatVector) / sizeof(float);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) SumAt<FloatVector>(terms, i, sums);
  for (; i < count; ++i) SumAt<float>(terms, i, sums);
}

// Splits `count` elements of `matrix`, from row-major index `first`, into
// contiguous runs, and calls `visit(run, offset of the run from first)`.
template <typename Visit>
void VisitRuns(const MatrixView& matrix, int64_t first, int64_t count,
               Visit visit) {
  for (int64_t done = 0; done < count;) {
    const int64_t row = (first + done) / matrix.cols;
    const int64_t col = (first + done) % matrix.cols;
    const int64_t length = std::min(matrix.cols - col, count - done);
    visit(std::span(matrix.Row(row) + col, length), done);
    done += length;
  }
}

class SoloCollective : public Collective {
 public:
  std::string_view name() const override { return "none"; }

  absl::Status AllReduce(float* /*data*/, int64_t /*count*/) override {
    return CheckNotAborted();
  }

  absl::Status GatherColumns(const MatrixView& shard,
                             const MatrixView& whole) override {
    for (int row = 0; row < shard.rows; ++row) {
      if (shard.Row(row) == whole.Row(row)) continue;
      std::copy_n(shard.Row(row), shard.cols, whole.Row(row));
    }
    return CheckNotAborted();
  }

  absl::Status Broadcast(void* /*data*/, int64_t /*bytes*/) override {
    return CheckNotAborted();
  }

  void Abort() override { aborted_ = true; }

 protected:
  absl::Status CheckNotAborted() const {
    return aborted_ ? Aborted("the collective was aborted") : absl::OkStatus();
  }

 private:
  std::atomic<bool> aborted_ = false;
};

// A collective of several ranks. The base class does the work that is local.
class HostCollective final : public SoloCollective {
 public:
  HostCollective(std::unique_ptr<Transport> transport, int rank, int num_ranks)
      : transport_(std::move(transport)),
        rank_(rank),
        num_ranks_(num_ranks),
        terms_(num_ranks) {}

  std::string_view name() const override { return transport_->name(); }

  absl::Status AllReduce(float* data, int64_t count) override {
    return ForEachChunk<float>(count, [&](int64_t first, int64_t size) {
      std::copy_n(data + first, size, Outbox());
      QUIRE_RETURN_IF_ERROR(
          transport_->Exchange(Route::kAllToAll, size * sizeof(float)));
      for (int rank = 0; rank < num_ranks_; ++rank) terms_[rank] = Inbox(rank);
      Sum(terms_, size, data + first);
      return absl::OkStatus();
    });
  }

  absl::Status GatherColumns(const MatrixView& shard,
                             const MatrixView& whole) override {
    if (rank_ == 0) {
      QUIRE_RETURN_IF_ERROR(SoloCollective::GatherColumns(shard, whole));
    }
    const int64_t count = int64_t{shard.rows} * shard.cols;
    return ForEachChunk<float>(count, [&](int64_t first, int64_t size) {
      return rank_ == 0 ? ReceiveShards(whole, shard.cols, first, size)
                        : SendShard(shard, first, size);
    });
  }

  absl::Status Broadcast(void* data, int64_t bytes) override {
    return ForEachChunk<std::byte>(bytes, [&](int64_t first, int64_t size) {
      std::byte* const chunk = static_cast<std::byte*>(data) + first;
      if (rank_ == 0) std::memcpy(transport_->Outbox(), chunk, size);
      QUIRE_RETURN_IF_ERROR(transport_->Exchange(Route::kFromRankZero, size));
      if (rank_ != 0) std::memcpy(chunk, transport_->Inbox(0), size);
      return absl::OkStatus();
    });
  }

  void Abort() override {
    SoloCollective::Abort();
    transport_->Abort();
  }

 private:
  float* Outbox() { return static_cast<float*>(transport_->Outbox()); }
  const float* Inbox(int rank) const {
    return static_cast<const float*>(transport_->Inbox(rank));
  }

  // Calls `move(first, size)` for each mailbox-sized chunk of `count` elements.
  template <typename Element, typename Move>
  absl::Status ForEachChunk(int64_t count, Move move) {
    QUIRE_RETURN_IF_ERROR(CheckNotAborted());
    const int64_t max_size = transport_->capacity() / sizeof(Element);
    for (int64_t first = 0; first < count; first += max_size) {
      absl::Status status = move(first, std::min(max_size, count - first));
      if (status.ok()) continue;
      // To the transport, this rank's own abort looks like a lost peer.
      QUIRE_RETURN_IF_ERROR(CheckNotAborted());
      Abort();
      return status;
    }
    return absl::OkStatus();
  }

  absl::Status SendShard(const MatrixView& shard, int64_t first, int64_t size) {
    float* const outbox = Outbox();
    VisitRuns(shard, first, size, [&](std::span<float> run, int64_t offset) {
      std::copy(run.begin(), run.end(), outbox + offset);
    });
    return transport_->Exchange(Route::kToRankZero, size * sizeof(float));
  }

  absl::Status ReceiveShards(const MatrixView& whole, int32_t shard_cols,
                             int64_t first, int64_t size) {
    QUIRE_RETURN_IF_ERROR(
        transport_->Exchange(Route::kToRankZero, size * sizeof(float)));
    for (int rank = 1; rank < num_ranks_; ++rank) {
      VisitRuns(whole.Cols(rank * shard_cols, shard_cols), first, size,
                [&](std::span<float> run, int64_t offset) {
                  std::copy_n(Inbox(rank) + offset, run.size(), run.data());
                });
    }
    return absl::OkStatus();
  }

  const std::unique_ptr<Transport> transport_;
  const int rank_;
  const int num_ranks_;
  std::vector<const float*> terms_;
};

}  // namespace

std::unique_ptr<Collective> MakeSoloCollective() {
  return std::make_unique<SoloCollective>();
}

std::unique_ptr<Collective> MakeHostCollective(
    std::unique_ptr<Transport> transport, int rank, int num_ranks) {
  return std::make_unique<HostCollective>(std::move(transport), rank,
                                          num_ranks);
}

}  // namespace quire::kernels
