// From a worker's flags to its back end, number types and collective.

#ifndef QUIRE_WORKER_RUNTIME_DEVICE_H_
#define QUIRE_WORKER_RUNTIME_DEVICE_H_

#include <functional>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "common/flags/service_flags.h"
#include "kernels/backend.h"
#include "kernels/collective/connect.h"
#include "kernels/cpu/simd_target.h"
#include "kernels/cuda_module.h"

namespace quire::worker {

// The flags, checked. An empty type is "auto", which needs the checkpoint.
struct DeviceOptions {
  const kernels::CudaModule* cuda = nullptr;  // Null on the CPU.
  int cuda_device = 0;
  bool cuda_graphs = true;
  kernels::SimdTarget simd = kernels::SimdTarget::kPortable;
  int threads = 1;
  std::optional<kernels::DType> dtype;
  std::optional<kernels::DType> kv_dtype;
  bool int8 = false;
  kernels::CollectiveKind collective = kernels::CollectiveKind::kAuto;
};

using CudaLoader =
    std::function<absl::StatusOr<const kernels::CudaModule*>(bool automatic)>;

// NVIDIA's libraries take time and memory to load, so this spares a process
// whose CUDA_VISIBLE_DEVICES is empty and, for `--device auto`, one that has no
// driver. With an explicit `--device cuda`, a module that fails to load is an
// error.
absl::StatusOr<const kernels::CudaModule*> LoadCudaIfUsable(bool automatic);

// `local_ranks` share this host's cores. `--device auto` takes CUDA where the
// host has it and the other flags allow it, and logs what it chose.
absl::StatusOr<DeviceOptions> ChooseDevice(
    const WorkerFlags& flags, int local_ranks,
    const CudaLoader& load_cuda = LoadCudaIfUsable);

struct NumberTypes {
  kernels::DType product = kernels::DType::kF32;
  kernels::DType kv = kernels::DType::kF32;

  bool operator==(const NumberTypes&) const = default;
};

NumberTypes ChooseNumberTypes(const DeviceOptions& options,
                              kernels::DType checkpoint);

absl::StatusOr<std::unique_ptr<kernels::Backend>> MakeBackend(
    const DeviceOptions& options, const NumberTypes& types);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_DEVICE_H_
