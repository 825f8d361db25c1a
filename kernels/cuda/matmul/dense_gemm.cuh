// A GEMM for few tokens, which is bound by reading its weights. Each block
// takes a few rows of the weights, over their whole depth.
//
// Every tiling sums an output's terms in the same order, so its bits depend on
// neither the tiling nor the other tokens.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_CUH_
#define QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_CUH_

#include <array>
#include <cstdint>

#include "kernels/cuda/matmul/dense_epilogue.cuh"
#include "kernels/cuda/matmul/dense_tiling.cuh"

namespace quire::kernels::cuda {

struct DenseGemm {
  MatrixView in;  // Rows must be whole, aligned 16-byte chunks.
  const void* weights = nullptr;
  Epilogue epilogue;
};

// One block's tile of the output. `Weights` has PlainWeights' interface.
//
// An M tile holds the first outputs of eight pairs, and then their second ones,
// so that mma leaves each lane with an item: one pair, for two tokens.
template <typename T, typename Tiling, typename Weights>
class DenseTile {
 public:
  static constexpr int kStageBytes =
      Weights::kStageBytes + Tiling::kTokens * Tiling::kDepth * sizeof(T);
  static constexpr int kSharedBytes = Tiling::kStages * kStageBytes;
  static_assert(kSharedBytes <= 99 << 10, "sm_89 has no more");

  __device__ DenseTile(const DenseGemm& gemm, char* shared)
      : gemm_(gemm),
        shared_(shared),
        weights_(gemm.weights, gemm.in.cols, [&](int row) {
          const Epilogue& epilogue = gemm.epilogue;
          const int pair = FirstPair() + row / 16 * 8 + row % 8;
          // Rows past the last output repeat it, and are dropped.
          return min(epilogue.Column(pair, row / 8 % 2), epilogue.outputs - 1);
        }) {}

  __device__ void Run() {
    // No kernel writes weights, so their loads can start while the previous
    // kernel is still running.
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
  // Padded to avoid bank conflicts.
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
    if (k < gemm_.in.cols) weights_.Copy(k, WeightsOf(stage));
  }

  __device__ void CopyInputs(int k, int stage) const {
    const MatrixView& in = gemm_.in;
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
    const int depth = gemm_.in.cols;
    int stage = 0;
    int free_stage = kAhead;
#pragma unroll 1
    for (int k = 0; k < depth; k += Tiling::kDepth) {
      const int ahead = k + kAhead * Tiling::kDepth;
      // Let the next kernel's first loads follow this kernel's last.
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
      uint32_t weights[Tiling::kMTiles][2][4];
#pragma unroll
      for (int m_tile = 0; m_tile < Tiling::kMTiles; ++m_tile) {
        Weights::Decode(WeightsOf(stage), m_tile, slice, weights[m_tile]);
      }
#pragma unroll
      for (int n_tile = 0; n_tile < Tiling::kNTiles; ++n_tile) {
        uint32_t in[4];
        LoadMatrices(Tiling::InSlice(InputsOf(stage), slice, Lane() / 8,
                                     Lane() % 8, n_tile),
                     in);
#pragma unroll
        for (int m_tile = 0; m_tile < Tiling::kMTiles; ++m_tile) {
          MultiplyAdd<T>(weights[m_tile][0], in[0], in[1],
                         sums_[m_tile][n_tile]);
          MultiplyAdd<T>(weights[m_tile][1], in[2], in[3],
                         sums_[m_tile][n_tile]);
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
    return {OutputPair<T>(gemm_.epilogue, token, pair),
            OutputPair<T>(gemm_.epilogue, token + 1, pair)};
  }

  // Sums the warps' accumulators in the stages' memory, and runs the epilogue.
  __device__ void Finish(const Item& item) const {
    auto& partials = *reinterpret_cast<Partials*>(shared_);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < Tiling::kMTiles * Tiling::kNTiles; ++i) {
      const int m_tile = i / Tiling::kNTiles;
      const int n_tile = i % Tiling::kNTiles;
      const float* const own = sums_[m_tile][n_tile];
      partials[Warp()][n_tile * 4 + Lane() % 4][m_tile * 8 + Lane() / 4] = {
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
    item[0].Finish(gemm_.epilogue, {sum.x, sum.z});
    item[1].Finish(gemm_.epilogue, {sum.y, sum.w});
  }

  const DenseGemm& gemm_;
  char* const shared_;
  const Weights weights_;
  float sums_[Tiling::kMTiles][Tiling::kNTiles][4] = {};
};

template <typename T, typename Tiling, typename Weights>
__global__ void __launch_bounds__(Tiling::kThreads, 2)
    DenseGemmKernel(const __grid_constant__ DenseGemm gemm) {
  extern __shared__ __align__(128) char dense_stages[];
  DenseTile<T, Tiling, Weights>(gemm, dense_stages).Run();
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_CUH_
