#include "kernels/cuda/device.cuh"
#include "tests/kernels/cuda/increment.h"

namespace quire::kernels::cuda {
namespace {

__global__ void IncrementKernel(int* value) {
  FollowPreviousKernel();
  ++*value;
}

}  // namespace

void IncrementBuiltFor80And90(int* value, Launcher& launcher) {
  launcher.Launch(IncrementKernel, {1, 1}, value);
}

}  // namespace quire::kernels::cuda
