// Merges the results of attention over two disjoint sets of keys.

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/vectors.cuh"

namespace quire::kernels::cuda {
namespace {

constexpr int kSize = 4;

struct MergeWeights {
  float a = 0;
  float b = 0;
  float lse = -INFINITY;
};

__device__ MergeWeights WeighStates(float a_lse, float b_lse) {
  if (a_lse == -INFINITY && b_lse == -INFINITY) return {};
  const float largest = fmaxf(a_lse, b_lse);
  const float a = expf(a_lse - largest);
  const float b = expf(b_lse - largest);
  return {a / (a + b), b / (a + b), largest + logf(a + b)};
}

// A state with zero weight covers no keys and may hold NaN, so it is not read.
template <typename T>
__device__ Floats<kSize> LoadState(const MatrixView& view, int row, int column,
                                   float weight) {
  if (weight == 0) return {};
  return view.dtype == DType::kF32
             ? Floats<kSize>::Load(RowOf<float>(view, row) + column)
             : LoadFloats<kSize>(RowOf<T>(view, row) + column);
}

// Each warp handles one head of one row.
template <typename T>
__global__ void MergeStatesKernel(
    const __grid_constant__ MergeStatesParams params) {
  FollowPreviousKernel();
  const int row = blockIdx.x;
  const int head = ItemOfThread() / kWarpSize;
  const int lane = threadIdx.x % kWarpSize;
  if (head >= params.heads) return;
  const AttentionState& merged = params.merged;

  MergeWeights weights = {.a = 1, .b = 1};
  if (params.a.lse.data != nullptr) {
    weights = WeighStates(RowOf<float>(params.a.lse, row)[head],
                          RowOf<float>(params.b.lse, row)[head]);
  }
  __syncwarp();  // The output lse may alias an input that lanes still read.
  if (lane == 0 && merged.lse.data != nullptr)
    RowOf<float>(merged.lse, row)[head] = weights.lse;

  const int dim = merged.out.cols / params.heads;
  for (int column = head * dim + lane * kSize; column < (head + 1) * dim;
       column += kWarpSize * kSize) {
    const auto a = LoadState<T>(params.a.out, row, column, weights.a);
    const auto b = LoadState<T>(params.b.out, row, column, weights.b);
    Floats<kSize> sum;
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      sum[i] = weights.a * a[i] + weights.b * b[i];
    if (merged.out.dtype == DType::kF32) {
      sum.Store(RowOf<float>(merged.out, row) + column);
    } else {
      StoreFloats(sum, RowOf<T>(merged.out, row) + column);
    }
  }
}

}  // namespace

void MergeStates(const MergeStatesParams& params, DType activation,
                 Launcher& launcher) {
  WithActivationType(activation, [&](auto element) {
    launcher.Launch(
        MergeStatesKernel<decltype(element)>,
        ThreadPerItem(params.merged.out.rows, params.heads * kWarpSize),
        params);
  });
}

}  // namespace quire::kernels::cuda
