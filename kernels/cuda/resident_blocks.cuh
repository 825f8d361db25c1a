#ifndef QUIRE_KERNELS_CUDA_RESIDENT_BLOCKS_CUH_
#define QUIRE_KERNELS_CUDA_RESIDENT_BLOCKS_CUH_

#include <algorithm>

#include "kernels/cuda/launcher.h"

namespace quire::kernels::cuda {

// Returns how many blocks of `kernel` can be resident on the whole device. The
// first call also raises the kernel's limit on dynamic shared memory.
template <typename Kernel>
int ResidentBlocks(Kernel kernel, const LaunchShape& shape,
                   Launcher& launcher) {
  const void* const function = reinterpret_cast<const void*>(kernel);
  int& blocks = launcher.resident_blocks[function];
  if (blocks == 0) {
    launcher.NoteError(cudaFuncSetAttribute(
        function, cudaFuncAttributeMaxDynamicSharedMemorySize,
        shape.shared_bytes));
    launcher.NoteError(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
        &blocks, function, shape.threads, shape.shared_bytes));
    blocks = std::max(blocks, 1) * launcher.multiprocessors;
  }
  return blocks;
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_RESIDENT_BLOCKS_CUH_
