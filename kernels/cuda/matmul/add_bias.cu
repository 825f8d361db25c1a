#include "kernels/cuda/operations.h"
#include "kernels/cuda/vectors.cuh"

namespace quire::kernels::cuda {
namespace {

template <typename T, int kSize>
__global__ void AddBiasKernel(const __grid_constant__ AddBiasParams params) {
  FollowPreviousKernel();
  const int row = blockIdx.x;
  const int column = ItemOfThread() * kSize;
  if (column >= params.out.cols) return;
  auto values = Floats<kSize>::Load(RowOf<float>(params.sums, row) + column);
  const auto bias = Floats<kSize>::Load(params.bias + column);
#pragma unroll
  for (int i = 0; i < kSize; ++i) values[i] += bias[i];
  StoreFloats(values, RowOf<T>(params.out, row) + column);
}

}  // namespace

void AddBias(const AddBiasParams& params, Launcher& launcher) {
  constexpr int kSize = 8;
  const MatrixView& out = params.out;
  const bool wide = AllHaveVectors(kSize, params.sums, params.bias, out);
  const auto launch = [&](auto element) {
    using T = decltype(element);
    launcher.Launch(wide ? AddBiasKernel<T, kSize> : AddBiasKernel<T, 1>,
                    ThreadPerItem(out.rows, out.cols / (wide ? kSize : 1)),
                    params);
  };
  if (out.dtype == DType::kF32) return launch(0.0F);
  WithActivationType(out.dtype, launch);
}

}  // namespace quire::kernels::cuda
