#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/operations.h"
#include "kernels/cuda/vectors.cuh"

namespace quire::kernels::cuda {
namespace {

template <typename T, int kSize>
__global__ void ActivationKernel(
    const __grid_constant__ ActivationParams params) {
  FollowPreviousKernel();
  const int row = blockIdx.x;
  const int column = ItemOfThread() * kSize;
  if (column >= params.in.cols) return;
  // Issue both loads before using either, to overlap their latency.
  const bool gated = params.multiplier.data != nullptr;
  const auto in = Vector<T, kSize>::Load(RowOf<T>(params.in, row) + column);
  const auto multiplier = LoadFloats<kSize>(
      RowOf<T>(gated ? params.multiplier : params.in, row) + column);
  Floats<kSize> values = in.template As<float>();
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    values[i] = Activate(params.kind, values[i]) * (gated ? multiplier[i] : 1);
  }
  StoreFloats(values, RowOf<T>(params.out, row) + column);
}

template <int kSize>
__global__ void SoftCapKernel(const __grid_constant__ SoftCapParams params) {
  FollowPreviousKernel();
  const int column = ItemOfThread() * kSize;
  if (column >= params.logits.cols) return;
  float* const at = RowOf<float>(params.logits, blockIdx.x) + column;
  const float inverse = Reciprocal(params.cap);
  auto values = Floats<kSize>::Load(at);
#pragma unroll
  for (int i = 0; i < kSize; ++i) {
    values[i] = params.cap * Tanh(values[i] * inverse);
  }
  values.Store(at);
}

}  // namespace

void Activation(const ActivationParams& params, Launcher& launcher) {
  constexpr int kSize = 8;
  const bool wide =
      AllHaveVectors(kSize, params.in, params.multiplier, params.out);
  WithActivationType(params.in.dtype, [&](auto element) {
    using T = decltype(element);
    launcher.Launch(
        wide ? ActivationKernel<T, kSize> : ActivationKernel<T, 1>,
        ThreadPerItem(params.in.rows, params.in.cols / (wide ? kSize : 1)),
        params);
  });
}

void SoftCap(const SoftCapParams& params, Launcher& launcher) {
  constexpr int kSize = 4;
  const MatrixView& logits = params.logits;
  const bool wide = HasVectors(kSize, logits);
  launcher.Launch(wide ? SoftCapKernel<kSize> : SoftCapKernel<1>,
                  ThreadPerItem(logits.rows, logits.cols / (wide ? kSize : 1)),
                  params);
}

}  // namespace quire::kernels::cuda
