#ifndef QUIRE_KERNELS_CUDA_MATMUL_PACKER_H_
#define QUIRE_KERNELS_CUDA_MATMUL_PACKER_H_

#include <array>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/cuda/stream.h"
#include "kernels/views.h"

namespace quire::kernels::cuda {

// Brings weights to the device, row-major in one 16-bit type. The host fills
// one pinned buffer while the device empties the other, and the device
// converts. `stream` must outlive it.
class Packer {
 public:
  static absl::StatusOr<Packer> Create(DType dtype, Stream& stream);

  // As Backend's. It returns with the stream at rest.
  absl::StatusOr<PackedMatrix> Pack(std::span<const HostMatrix> parts);

 private:
  struct Stage {
    Buffer pinned;
    std::unique_ptr<Event> emptied;
  };

  Packer(DType dtype, Stream& stream) : dtype_(dtype), stream_(&stream) {}

  absl::Status SendAll(std::span<const HostMatrix> parts, std::byte* to);
  // The rows must fit a stage.
  absl::Status Send(const HostMatrix& rows, std::byte* to);

  DType dtype_;
  Stream* stream_;
  std::array<Stage, 2> stages_;
  Buffer unconverted_;
  Buffer overflows_;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_PACKER_H_
