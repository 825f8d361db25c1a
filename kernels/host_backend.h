#ifndef QUIRE_KERNELS_HOST_BACKEND_H_
#define QUIRE_KERNELS_HOST_BACKEND_H_

#include "kernels/backend.h"

namespace quire::kernels {

// What back ends on host memory share: transfers are copies, operations finish
// before they return, and the few that only move data need no tuning.
class HostBackend : public Backend {
 public:
  DType activation_dtype() const final { return DType::kF32; }
  absl::Status CheckKernels(const OperandLimits& /*limits*/) final {
    return absl::OkStatus();
  }
  absl::StatusOr<Buffer> Allocate(int64_t bytes) final;
  absl::StatusOr<Buffer> AllocateSparse(int64_t bytes) final;
  absl::StatusOr<Buffer> AllocateStaging(int64_t bytes) final;
  absl::StatusOr<int64_t> FreeBytes() final;
  absl::StatusOr<PackedBatch> PackBatch(std::span<const HostMatrix> parts,
                                        int32_t count) final;

  void Upload(const void* host, int64_t bytes, void* to) final;
  void Download(const void* from, int64_t bytes, void* host) final;
  absl::Status Wait() final { return absl::OkStatus(); }

  absl::StatusOr<std::unique_ptr<Event>> NewEvent() final;
  absl::StatusOr<std::unique_ptr<Graph>> Capture(
      const std::function<absl::Status()>& calls) final;
  void BeginRange(const char* /*name*/) final {}
  void EndRange() final {}

  void PlanAttention(const AttentionParams& /*params*/) final {}
  void CopyTokens(const CopyTokensParams& params) final;
  void HeadMatmul(const HeadMatmulParams& params) override;
  void Rotations(const RotationsParams& params) final;
  void MergeStates(const MergeStatesParams& params) final;
  void GatherRows(const GatherRowsParams& params) final;
};

// The type and size of `parts` stacked, with no data yet.
absl::StatusOr<PackedMatrix> StackedShape(std::span<const HostMatrix> parts);

// The sizes of what PackBatch() makes, with no pieces yet.
PackedBatch ShapeOfBatch(std::span<const HostMatrix> parts, int32_t count);

// One head's product, for weights that have a piece a head.
MatmulParams ProductOfHead(const HeadMatmulParams& params, int head);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_HOST_BACKEND_H_
