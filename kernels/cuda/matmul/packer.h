#ifndef QUIRE_KERNELS_CUDA_MATMUL_PACKER_H_
#define QUIRE_KERNELS_CUDA_MATMUL_PACKER_H_

#include <array>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "kernels/cuda/stream.h"
#include "kernels/views.h"

namespace quire::kernels::cuda {

// Uploads weights to the device, row-major in one 16-bit type. The host fills
// one pinned buffer while the other is copied, and the device converts the
// type. `stream` must outlive the packer.
class Packer {
 public:
  static absl::StatusOr<Packer> Create(DType dtype, Stream& stream);

  // Implements Backend::Pack(). The stream is idle when this returns.
  absl::StatusOr<PackedMatrix> Pack(std::span<const HostMatrix> parts);

 private:
  struct Stage {
    Buffer pinned;
    std::unique_ptr<Event> emptied;
  };

  Packer(DType dtype, Stream& stream) : dtype_(dtype), stream_(&stream) {}

  absl::Status SendAll(std::span<const HostMatrix> parts, std::byte* to);
  // `rows` must fit in one pinned buffer.
  absl::Status Send(const HostMatrix& rows, std::byte* to);

  DType dtype_;
  Stream* stream_;
  std::array<Stage, 2> stages_;
  Buffer unconverted_;
  Buffer overflows_;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_PACKER_H_
