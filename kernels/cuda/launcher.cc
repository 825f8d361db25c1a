#include "kernels/cuda/launcher.h"

namespace quire::kernels::cuda {
namespace {

// WaitForPreviousKernel() is a no-op in code compiled for an older version.
constexpr int kFirstPtxVersionThatWaits = 90;

// This asks the kernel, not the device: if the build has nothing newer, the
// driver compiles an older architecture's PTX for a new chip.
bool WaitsForPreviousKernel(const void* kernel, Launcher& launcher) {
  int& version = launcher.ptx_versions[kernel];
  if (version == 0) {
    cudaFuncAttributes attributes = {};
    launcher.NoteError(cudaFuncGetAttributes(&attributes, kernel));
    version = attributes.ptxVersion;
  }
  return version >= kFirstPtxVersionThatWaits;
}

}  // namespace

void Launcher::LaunchUntyped(const void* kernel, const LaunchShape& shape,
                             void* arguments) {
  if (shape.grid.x == 0 || shape.grid.y == 0) return;
  cudaLaunchAttribute overlap = {};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = shape.grid;
  config.blockDim = dim3(shape.threads);
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = stream;
  config.attrs = &overlap;
  config.numAttrs =
      dependent_launch && WaitsForPreviousKernel(kernel, *this) ? 1 : 0;
  NoteError(cudaLaunchKernelExC(&config, kernel, &arguments));
}

}  // namespace quire::kernels::cuda
