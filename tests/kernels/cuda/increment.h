// One kernel, which adds 1 to a number on the device, as two builds have it.

#ifndef QUIRE_TESTS_KERNELS_CUDA_INCREMENT_H_
#define QUIRE_TESTS_KERNELS_CUDA_INCREMENT_H_

#include "kernels/cuda/launcher.h"

namespace quire::kernels::cuda {

void IncrementBuiltFor80(int* value, Launcher& launcher);
void IncrementBuiltFor80And90(int* value, Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_TESTS_KERNELS_CUDA_INCREMENT_H_
