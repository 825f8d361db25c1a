#ifndef QUIRE_KERNELS_HOST_BACKEND_H_
#define QUIRE_KERNELS_HOST_BACKEND_H_

#include "kernels/backend.h"

namespace quire::kernels {

// The base of back ends that use host memory. Transfers are plain copies,
// operations finish before they return, and the cheap ones are defined here.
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
  void Scatter(const ScatterParams& params) final;
  void PrepareBatch(const PrepareBatchParams& params) final;
  void AdvanceSlots(const AdvanceSlotsParams& params) final;
  void HeadMatmul(const HeadMatmulParams& params) final;
  void Rotations(const RotationsParams& params) final;
  void MergeStates(const MergeStatesParams& params) final;
  void GatherRows(const GatherRowsParams& params) final;
};

// Returns the type and size that `parts` have when stacked, without data.
absl::StatusOr<PackedMatrix> StackedShape(std::span<const HostMatrix> parts);

// Returns the sizes of PackBatch()'s result, without its pieces.
PackedBatch ShapeOfBatch(std::span<const HostMatrix> parts, int32_t count);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_HOST_BACKEND_H_
