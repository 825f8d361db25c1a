#ifndef QUIRE_KERNELS_CUDA_ACTIVATION_CUH_
#define QUIRE_KERNELS_CUDA_ACTIVATION_CUH_

#include <numbers>

#include "kernels/cuda/device.cuh"
#include "kernels/layer_params.h"

namespace quire::kernels::cuda {

// Both functions are x * sigmoid(z), as (1 + tanh(y)) / 2 is sigmoid(2 * y).
__device__ inline float Activate(ActivationKind kind, float x) {
  constexpr float kGeluScale =
      2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const float z = kind == ActivationKind::kSilu
                      ? x
                      : kGeluScale * x * (1 + 0.044715F * x * x);
  return __fdividef(x, 1 + Exp2(z * -std::numbers::log2e_v<float>));
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ACTIVATION_CUH_
