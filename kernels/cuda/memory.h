// Allocation on the current device. Freeing a buffer waits for the device.

#ifndef QUIRE_KERNELS_CUDA_MEMORY_H_
#define QUIRE_KERNELS_CUDA_MEMORY_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/views.h"

namespace quire::kernels::cuda {

// Returns uninitialised memory, aligned to 256 bytes and never null.
absl::StatusOr<Buffer> AllocateOnDevice(int64_t bytes);

// Returns page-locked host memory, which allows asynchronous copies.
absl::StatusOr<Buffer> AllocatePinned(int64_t bytes);

absl::StatusOr<int64_t> FreeDeviceBytes();

// Returns whether kernels on `device` can use `data`: it is that device's own
// memory, or managed, or pinned and mapped.
bool IsReachable(const void* data, int device);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MEMORY_H_
