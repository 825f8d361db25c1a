#ifndef QUIRE_KERNELS_CUDA_LAUNCHER_H_
#define QUIRE_KERNELS_CUDA_LAUNCHER_H_

#include <cuda_runtime_api.h>

#include <map>

namespace quire::kernels::cuda {

struct LaunchShape {
  dim3 grid;
  int threads = 0;
  int shared_bytes = 0;
};

// Launches kernels on one stream, and keeps the first error for a later Wait().
struct Launcher {
  // Every kernel must call WaitForPreviousKernel() before it touches memory
  // that another may write.
  template <typename Arguments>
  void Launch(void (*kernel)(Arguments), const LaunchShape& shape,
              Arguments arguments) {
    LaunchUntyped(reinterpret_cast<const void*>(kernel), shape, &arguments);
  }
  void LaunchUntyped(const void* kernel, const LaunchShape& shape,
                     void* arguments);

  void NoteError(cudaError_t result) {
    if (error == cudaSuccess) error = result;
  }

  cudaStream_t stream = nullptr;
  // Enables programmatic dependent launch, for kernels compiled to support it.
  bool dependent_launch = false;
  bool wgmma = false;  // Whether to use the kernels that only Hopper runs.
  int multiprocessors = 0;
  std::map<const void*, int> resident_blocks;  // Cache of ResidentBlocks().
  std::map<const void*, int> ptx_versions;     // Cached, by kernel.
  cudaError_t error = cudaSuccess;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_LAUNCHER_H_
