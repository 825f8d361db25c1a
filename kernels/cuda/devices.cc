#include "kernels/cuda/devices.h"

#include <algorithm>

#include "common/status.h"
#include "kernels/cuda/errors.h"

namespace quire::kernels::cuda {
namespace {

// The first architecture with cp.async, and with bf16 tensor cores.
constexpr int kOldestArchitecture = 80;

absl::Status CheckDriver() {
  int version = 0;
  QUIRE_RETURN_IF_ERROR(QUIRE_CUDA_CALL(cudaDriverGetVersion, &version));
  if (version == 0) return FailedPrecondition("no NVIDIA driver is installed");
  // A driver serves every runtime of its own major version.
  if (version / 1000 >= CUDART_VERSION / 1000) return absl::OkStatus();
  return FailedPrecondition(
      "the NVIDIA driver is too old: it supports CUDA {}.{}, and this build "
      "needs CUDA {}",
      version / 1000, version % 1000 / 10, CUDART_VERSION / 1000);
}

absl::Status CheckNewEnough(const CudaDevice& device, int index) {
  if (device.architecture >= kOldestArchitecture) return absl::OkStatus();
  return FailedPrecondition(
      "CUDA device {} ({}) is too old: it is sm_{}, and the kernels need sm_{} "
      "or later",
      index, device.name, device.architecture, kOldestArchitecture);
}

}  // namespace

absl::StatusOr<std::vector<CudaDevice>> ListDevices() {
  QUIRE_RETURN_IF_ERROR(CheckDriver());
  int count = 0;
  const cudaError_t counted = cudaGetDeviceCount(&count);
  if (counted != cudaErrorNoDevice) {
    QUIRE_RETURN_IF_ERROR(Check(counted, "cudaGetDeviceCount"));
  }
  if (count == 0) return FailedPrecondition("no CUDA device is visible");

  std::vector<CudaDevice> devices;
  for (int index = 0; index < count; ++index) {
    cudaDeviceProp found = {};
    QUIRE_RETURN_IF_ERROR(
        QUIRE_CUDA_CALL(cudaGetDeviceProperties, &found, index));
    devices.push_back(
        {.name = found.name,
         .architecture = found.major * 10 + found.minor,
         .multiprocessors = found.multiProcessorCount,
         .memory_bytes = static_cast<int64_t>(found.totalGlobalMem)});
  }
  const auto newest =
      std::ranges::max_element(devices, {}, &CudaDevice::architecture);
  QUIRE_RETURN_IF_ERROR(CheckNewEnough(*newest, newest - devices.begin()));
  return devices;
}

absl::StatusOr<CudaDevice> SelectDevice(int index) {
  QUIRE_ASSIGN_OR_RETURN(const auto devices, ListDevices());
  if (index < 0 || index >= std::ssize(devices)) {
    return FailedPrecondition(
        "too few CUDA devices: there is no device {} among the {} visible",
        index, devices.size());
  }
  QUIRE_RETURN_IF_ERROR(CheckNewEnough(devices[index], index));
  QUIRE_RETURN_IF_ERROR(QUIRE_CUDA_CALL(cudaSetDevice, index));
  return devices[index];
}

}  // namespace quire::kernels::cuda
