#ifndef QUIRE_KERNELS_CUDA_DEVICES_H_
#define QUIRE_KERNELS_CUDA_DEVICES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "kernels/cuda_module.h"

namespace quire::kernels::cuda {

// Implements CudaModule::Devices().
absl::StatusOr<std::vector<CudaDevice>> ListDevices();

// Makes a device current on the calling thread, if the kernels support it.
absl::StatusOr<CudaDevice> SelectDevice(int index);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_DEVICES_H_
