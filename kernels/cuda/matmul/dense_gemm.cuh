// A matrix product for few tokens, whose speed is that of reading its weights.
// A block takes a few rows of them, over their whole depth.
//
// In every tiling an output sums its terms in one order, so its bits depend on
// neither the tiling nor the other tokens.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_CUH_
#define QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_CUH_

#include <array>
#include <cstdint>

#include "kernels/cuda/matmul/dense_epilogue.cuh"
#include "kernels/cuda/matmul/dense_tiling.cuh"

namespace quire::kernels::cuda {

struct DenseProduct {
  MatrixView in;  // Its rows are whole, aligned chunks.
  const void* weights = nullptr;
  Epilogue epilogue;
};

// One tile of the output, by one block. `Weights` is as PlainWeights.
//
// A band has the first outputs of eight pairs, and then their second ones, so
// that mma leaves a lane with one pair for two tokens: an item.
template <typename T, typename Tiling, typename Weights>
class DenseTile {
 public:
  static constexpr int kStageBytes =
      Weights::kStageBytes + Tiling::kTokens * Tiling::kDepth * sizeof(T);
  static constexpr int kSharedBytes = Tiling::kStages * kStageBytes;
  static_assert(kSharedBytes <= 99 << 10, "sm_89 has no more");

  __device__ DenseTile(const DenseProduct& product, char* shared)
      : product_(product),
        shared_(shared),
        weights_(product.weights, product.in.cols, [&](int row) {
          const Epilogue& epilogue = product.epilogue;
          const int pair = FirstPair() + row / 16 * 8 + row % 8;
          // Outputs past the last repeat it, and are dropped.
          return min(epilogue.Column(pair, row / 8 % 2), epilogue.outputs - 1);
        }) {}

  __device__ void Run() {
    // No kernel changes weights, so memory is busy with them while the kernel
    // before this one ends.
#pragma unroll
    for (int stage = 0; stage < kAhead; ++stage) {
      CopyWeights(stage * Tiling::kDepth, stage);
    }
    WaitForPreviousKernel();
#pragma unroll
    for (int stage = 0; stage < kAhead; ++stage) {
      CopyInputs(stage * Tiling::kDepth, stage);
      CommitCopies();
    }
    const Item item = StartItem();
    Multiply();
    Finish(item);
  }

 private:
  using Item = std::array<OutputPair<T>, 2>;
  using InputTile = SharedTile<Tiling::kTokens>;
  // Padded across banks.
  using Partials =
      float4[Tiling::kWarps][Tiling::kTokens / 2][Tiling::kPairs + 2];
  static_assert(sizeof(Partials) <= kSharedBytes);
  static_assert(Tiling::kPairs % kPairLanes == 0);

  static constexpr int kAhead = Tiling::kStages - 1;
  static constexpr int kItems = Tiling::kPairs * Tiling::kTokens / 2;
  static_assert(kItems <= Tiling::kThreads);

  __device__ static int Lane() { return threadIdx.x % kWarpSize; }
  __device__ static int Warp() { return threadIdx.x / kWarpSize; }
  __device__ static int FirstPair() { return blockIdx.x * Tiling::kPairs; }

  __device__ uint32_t WeightsOf(int stage) const {
    return SharedAddress(shared_) + stage * kStageBytes;
  }
  __device__ InputTile InputsOf(int stage) const {
    return {WeightsOf(stage) + Weights::kStageBytes};
  }

  __device__ void CopyWeights(int k, int stage) const {
    if (k < product_.in.cols) weights_.Copy(k, WeightsOf(stage));
  }

  __device__ void CopyInputs(int k, int stage) const {
    const MatrixView& in = product_.in;
    if (k >= in.cols) return;
    const int column = k + Tiling::CopyColumn();
#pragma unroll
    for (int i = 0; i < Tiling::kTokens / Tiling::kCopyRows; ++i) {
      const int token = i * Tiling::kCopyRows + Tiling::CopyRow();
      CopyChunkAsync(Tiling::CopyTarget(InputsOf(stage), i),
                     RowOf<T>(in, token) + column,
                     token < in.rows && column < in.cols);
    }
  }

  __device__ void Multiply() {
    const int depth = product_.in.cols;
    int stage = 0;
    int free_stage = kAhead;
#pragma unroll 1
    for (int k = 0; k < depth; k += Tiling::kDepth) {
      const int ahead = k + kAhead * Tiling::kDepth;
      // The next kernel's first loads should follow this one's last.
      if (ahead + Tiling::kDepth >= depth) ReleaseNextKernel();
      WaitForCopies<kAhead - 1>();
      __syncthreads();
      CopyWeights(ahead, free_stage);
      CopyInputs(ahead, free_stage);
      CommitCopies();
      AddStage(stage);
      free_stage = stage;
      stage = stage == kAhead ? 0 : stage + 1;
    }
  }

  __device__ void AddStage(int stage) {
    constexpr int kSlices = Tiling::kDepth / Tiling::kSliceColumns;
#pragma unroll
    for (int first = 0; first < kSlices; first += Tiling::kWarps) {
      const int slice = first + Warp();
      uint32_t weights[Tiling::kBands][2][4];
#pragma unroll
      for (int band = 0; band < Tiling::kBands; ++band) {
        Weights::Decode(WeightsOf(stage), band, slice, weights[band]);
      }
#pragma unroll
      for (int strip = 0; strip < Tiling::kStrips; ++strip) {
        uint32_t in[4];
        LoadMatrices(Tiling::InSlice(InputsOf(stage), slice, Lane() / 8,
                                     Lane() % 8, strip),
                     in);
#pragma unroll
        for (int band = 0; band < Tiling::kBands; ++band) {
          MultiplyAdd<T>(weights[band][0], in[0], in[1], sums_[band][strip]);
          MultiplyAdd<T>(weights[band][1], in[2], in[3], sums_[band][strip]);
        }
      }
    }
  }

  // A thread finishes one item at most.
  __device__ static int ItemPair() { return threadIdx.x % Tiling::kPairs; }
  __device__ static int ItemTokens() { return threadIdx.x / Tiling::kPairs; }

  __device__ Item StartItem() const {
    const int pair = FirstPair() + ItemPair();
    const int token = 2 * ItemTokens();
    return {OutputPair<T>(product_.epilogue, token, pair),
            OutputPair<T>(product_.epilogue, token + 1, pair)};
  }

  // Adds up the warps' sums, by way of the stages' memory.
  __device__ void Finish(const Item& item) const {
    auto& partials = *reinterpret_cast<Partials*>(shared_);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Tiling::kBands * Tiling::kStrips; ++i) {
      const int band = i / Tiling::kStrips;
      const int strip = i % Tiling::kStrips;
      const float* const own = sums_[band][strip];
      partials[Warp()][strip * 4 + Lane() % 4][band * 8 + Lane() / 4] = {
          own[0], own[1], own[2], own[3]};
    }
    __syncthreads();
    if (threadIdx.x >= kItems) return;
    float4 sum = {};
#pragma unroll
    for (const auto& of_warp : partials) {
      const float4 part = of_warp[ItemTokens()][ItemPair()];
      sum = {sum.x + part.x, sum.y + part.y, sum.z + part.z, sum.w + part.w};
    }
    item[0].Finish(product_.epilogue, {sum.x, sum.z});
    item[1].Finish(product_.epilogue, {sum.y, sum.w});
  }

  const DenseProduct& product_;
  char* const shared_;
  const Weights weights_;
  float sums_[Tiling::kBands][Tiling::kStrips][4] = {};
};

template <typename T, typename Tiling, typename Weights>
__global__ void __launch_bounds__(Tiling::kThreads, 2)
    DenseProductKernel(const __grid_constant__ DenseProduct product) {
  extern __shared__ __align__(128) char dense_stages[];
  DenseTile<T, Tiling, Weights>(product, dense_stages).Run();
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_CUH_
