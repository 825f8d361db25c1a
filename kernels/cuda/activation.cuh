#ifndef QUIRE_KERNELS_CUDA_ACTIVATION_CUH_
#define QUIRE_KERNELS_CUDA_ACTIVATION_CUH_

#include <numbers>

#include "kernels/cuda/device.cuh"
#include "kernels/layer_params.h"

namespace quire::kernels::cuda {

__device__ inline float Activate(ActivationKind kind, float x) {
  if (kind == ActivationKind::kGelu) {
    return 0.5F * x * (1 + erff(x * (std::numbers::sqrt2_v<float> / 2)));
  }
  if (kind == ActivationKind::kRelu) return x < 0 ? 0 : x;
  if (kind == ActivationKind::kReluSquared) return x < 0 ? 0 : x * x;
  // The rest are x * sigmoid(z), since (1 + tanh(y)) / 2 is sigmoid(2 * y).
  constexpr float kGeluScale =
      2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  const float z = kind == ActivationKind::kGeluTanh
                      ? kGeluScale * x * (1 + 0.044715F * x * x)
                      : (kind == ActivationKind::kQuickGelu ? 1.702F : 1) * x;
  return __fdividef(x, 1 + Exp2(z * -std::numbers::log2e_v<float>));
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ACTIVATION_CUH_
