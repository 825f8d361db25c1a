#include "kernels/cuda/launcher.h"

namespace quire::kernels::cuda {
namespace {

// WaitForPreviousKernel() is empty in code that was compiled for less.
constexpr int kFirstPtxVersionThatWaits = 90;

// The device's own architecture does not tell: the driver gives a new chip the
// PTX of an older one, if the build has nothing newer.
bool WaitsForPreviousKernel(const void* kernel, Launcher& launcher) {
  int& version = launcher.ptx_versions[kernel];
  if (version == 0) {
    cudaFuncAttributes attributes = {};
    launcher.Note(cudaFuncGetAttributes(&attributes, kernel));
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
  Note(cudaLaunchKernelExC(&config, kernel, &arguments));
}

}  // namespace quire::kernels::cuda
