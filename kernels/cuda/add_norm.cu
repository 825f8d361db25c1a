// One block handles one row. It keeps the first 8,192 elements (2,048 if
// unaligned) in registers from the sum to the output, and rereads the others.

#include "kernels/cuda/operations.h"
#include "kernels/cuda/vectors.cuh"

namespace quire::kernels::cuda {
namespace {

constexpr int kMaxThreads = 1024;
constexpr int kHeldVectors = 2;

// Returns the block's sum to every thread. Each call needs its own `partials`.
__device__ float BlockSum(float x, float* partials) {
  const int lane = threadIdx.x % kWarpSize;
  x = LaneSum(x);
  if (lane == 0) partials[threadIdx.x / kWarpSize] = x;
  __syncthreads();
  return LaneSum(lane * kWarpSize < blockDim.x ? partials[lane] : 0);
}

// One vector of the row, with the matching delta, weight and bias.
template <int kSize>
struct Piece {
  __device__ void Load(const AddNormParams& params, int column,
                       bool with_delta) {
    const auto load = [&](const float* row) {
      return Floats<kSize>::Load(row + column);
    };
    x = load(RowOf<float>(params.residual, blockIdx.x));
    if (with_delta) delta = load(RowOf<float>(params.delta, blockIdx.x));
    weight = load(params.weight);
    if (params.bias != nullptr) bias = load(params.bias);
  }

  Floats<kSize> x = {};
  Floats<kSize> delta = {};
  Floats<kSize> weight = {};
  Floats<kSize> bias = {};
};

template <typename T, int kSize>
__global__ void __launch_bounds__(kMaxThreads)
    AddNormKernel(const __grid_constant__ AddNormParams params) {
  FollowPreviousKernel();
  const int width = params.residual.cols;
  const int first = threadIdx.x * kSize;
  const int step = blockDim.x * kSize;
  const bool adds = params.delta.data != nullptr;

  // All loads start here, so that a row waits for memory only once.
  Piece<kSize> held[kHeldVectors];
#pragma unroll
  for (int i = 0; i < kHeldVectors; ++i) {
    if (first + i * step < width) held[i].Load(params, first + i * step, adds);
  }
  const auto for_each_piece = [&](bool with_delta, auto visit) {
#pragma unroll
    for (int i = 0; i < kHeldVectors; ++i) {
      if (first + i * step < width) visit(held[i], first + i * step);
    }
#pragma unroll 1
    for (int column = first + kHeldVectors * step; column < width;
         column += step) {
      Piece<kSize> piece;
      piece.Load(params, column, with_delta);
      visit(piece, column);
    }
  };

  float sum = 0;
  for_each_piece(adds, [&](Piece<kSize>& piece, int column) {
    for (int i = 0; i < kSize; ++i) sum += piece.x[i] += piece.delta[i];
    if (adds) piece.x.Store(RowOf<float>(params.residual, blockIdx.x) + column);
  });

  __shared__ float partials[2][kMaxThreads / kWarpSize];
  const float mean =
      params.kind == NormKind::kLayer ? BlockSum(sum, partials[0]) / width : 0;
  float squares = 0;
  for_each_piece(false, [&](Piece<kSize>& piece, int) {
    for (int i = 0; i < kSize; ++i) {
      squares += (piece.x[i] - mean) * (piece.x[i] - mean);
    }
  });
  const float scale =
      rsqrtf(BlockSum(squares, partials[1]) / width + params.epsilon);

  for_each_piece(false, [&](Piece<kSize>& piece, int column) {
    for (int i = 0; i < kSize; ++i) {
      piece.x[i] =
          (piece.x[i] - mean) * scale * piece.weight[i] + piece.bias[i];
    }
    StoreFloats(piece.x, RowOf<T>(params.out, blockIdx.x) + column);
  });
}

}  // namespace

void AddNorm(const AddNormParams& params, Launcher& launcher) {
  constexpr int kSize = 4;
  const bool wide = AllHaveVectors(kSize, params.residual, params.delta,
                                   params.weight, params.bias, params.out);
  const int vectors = params.residual.cols / (wide ? kSize : 1);
  const int threads = std::min(
      RoundUp(DivideUp(vectors, kHeldVectors), kWarpSize), kMaxThreads);
  const auto launch = [&](auto element) {
    using T = decltype(element);
    launcher.Launch(wide ? AddNormKernel<T, kSize> : AddNormKernel<T, 1>,
                    {dim3(params.residual.rows), threads}, params);
  };
  if (params.out.dtype == DType::kF32) return launch(0.0F);
  WithActivationType(params.out.dtype, launch);
}

}  // namespace quire::kernels::cuda
