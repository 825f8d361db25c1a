#include "common/rounding.h"
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/operations.h"

namespace quire::kernels::cuda {
namespace {

constexpr int kThreads = 256;

// One element per thread is fast enough: the upload of the input is slower.
template <typename From, typename To>
__global__ void __launch_bounds__(kThreads)
    ConvertKernel(const ConvertParams params) {
  FollowPreviousKernel();
  const int i = blockIdx.x * kThreads + threadIdx.x;
  if (i >= params.count) return;
  const float value = static_cast<const From*>(params.from)[i];
  const To rounded = value;
  static_cast<To*>(params.to)[i] = rounded;
  if (isinf(static_cast<float>(rounded)) && !isinf(value)) {
    atomicAdd(params.overflows, 1);
  }
}

}  // namespace

void Convert(const ConvertParams& params, Launcher& launcher) {
  const bool from_f32 = params.from_dtype == DType::kF32;
  void (*kernel)(ConvertParams) = nullptr;
  if (params.to_dtype == DType::kF16) {
    kernel = from_f32 ? ConvertKernel<float, __half>
                      : ConvertKernel<__nv_bfloat16, __half>;
  } else {
    kernel = from_f32 ? ConvertKernel<float, __nv_bfloat16>
                      : ConvertKernel<__half, __nv_bfloat16>;
  }
  launcher.Launch(kernel, {dim3(DivideUp(params.count, kThreads)), kThreads},
                  params);
}

}  // namespace quire::kernels::cuda
