// The grouped GEMM with mma.sync, which runs on every supported chip.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_MMA_CUH_
#define QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_MMA_CUH_

#include <cstdint>

#include "kernels/cuda/matmul/grouped_gemm.cuh"

namespace quire::kernels::cuda {

// Each warp has one N group. M tiles go to the warps round-robin, so that a
// partly filled tile still keeps them all busy.
template <int kRowWarpCount, int kMTilesPerWarp, int kNTilesPerWarp,
          int kStageCount>
struct MmaTiling : TileShape<kRowWarpCount * kMTilesPerWarp * kMmaRows,
                             4 / kRowWarpCount, kNTilesPerWarp> {
  static constexpr int kThreads = 4 * kWarpSize;
  static constexpr int kRowWarps = kRowWarpCount;
  static constexpr int kMTiles = kMTilesPerWarp;
  static constexpr int kStages = kStageCount;

  static constexpr int kSharedBytes = kStages * MmaTiling::Stages::kPanelBytes;
  static_assert(kSharedBytes <= 99 << 10, "sm_89 has no more");
};

// For the memory-bound case: narrow tiles, so that a few experts fill the
// device, and many copies in flight.
using FewRowsTiling = MmaTiling<1, 1, 2, 6>;
// For the compute-bound case: 64 x 64 sums per warp, or four mma per ldmatrix.
using ManyRowsTiling = MmaTiling<2, 4, 8, 3>;

// One block's tile of the output.
template <typename T, typename Tiling>
class MmaTile {
 public:
  __device__ MmaTile(const GroupedGemm& gemm, int item, uint32_t shared)
      : gemm_(gemm), stages_{shared}, tile_(gemm, item), loader_(gemm, tile_) {}

  // No warp may still be reading the stages.
  __device__ void Multiply() {
    constexpr int kAhead = Tiling::kStages - 1;
    const int m_tiles = DivideUp(DivideUp(tile_.rows(), kMmaRows) - RowWarp(),
                                 Tiling::kRowWarps);
#pragma unroll
    for (int stage = 0; stage < kAhead; ++stage) {
      Load(stage * kPanelColumns, stage);
    }
    int stage = 0;
    int free_stage = kAhead;
#pragma unroll 1
    for (int k = 0; k < gemm_.depth; k += kPanelColumns) {
      WaitForCopies<kAhead - 1>();
      __syncthreads();
      Load(k + kAhead * kPanelColumns, free_stage);
      AddStage<Tiling::kMTiles>(stages_.From(stage), m_tiles);
      free_stage = stage;
      stage = stage == kAhead ? 0 : stage + 1;
    }
  }

  __device__ void Store() const {
#pragma unroll
    for (int m_tile = 0; m_tile < Tiling::kMTiles; ++m_tile)
      tile_.Store(FirstRowOf(m_tile), ColumnWarp(), sums_[m_tile]);
  }

 private:
  using Stage = typename Tiling::Stages;

  __device__ static int Lane() { return threadIdx.x % kWarpSize; }
  __device__ static int RowWarp() {
    return threadIdx.x / kWarpSize % Tiling::kRowWarps;
  }
  __device__ static int ColumnWarp() {
    return threadIdx.x / kWarpSize / Tiling::kRowWarps;
  }
  __device__ static int FirstRowOf(int m_tile) {
    return (m_tile * Tiling::kRowWarps + RowWarp()) * kMmaRows;
  }

  // Starts one group of copies, of the panel at depth `k` if there is one.
  __device__ void Load(int k, int stage) const {
    if (k < gemm_.depth) loader_.Start(k, stages_.From(stage));
    CommitCopies();
  }

  // Dispatches to unrolled code for each number of `m_tiles` up to kMTiles.
  template <int kMTiles>
  __device__ void AddStage(Stage stage, int m_tiles) {
    if (m_tiles < kMTiles) {
      if constexpr (kMTiles > 1) AddStage<kMTiles - 1>(stage, m_tiles);
      return;
    }
    const int input_row = FirstRowOf(0) + Lane() % 16;
    const int weight_row = Tiling::kRows + ColumnWarp() * Tiling::kNGroupRows +
                           Lane() / 16 * 8 + Lane() % 8;
#pragma unroll
    for (int step = 0; step < kPanelColumns / 16; ++step) {
      uint32_t inputs[kMTiles][4];
#pragma unroll
      for (int m_tile = 0; m_tile < kMTiles; ++m_tile) {
        LoadMatrices(stage.AtStep(input_row, Lane() / 16, step,
                                  2 * m_tile * Tiling::kRowWarps),
                     inputs[m_tile]);
      }
#pragma unroll
      for (int n_tile = 0; n_tile < Tiling::kNTiles; n_tile += 2) {
        uint32_t two[4];
        LoadMatrices(stage.AtStep(weight_row, Lane() / 8 % 2, step, n_tile),
                     two);
#pragma unroll
        for (int m_tile = 0; m_tile < kMTiles; ++m_tile) {
          MultiplyAdd<T>(inputs[m_tile], two[0], two[1], sums_[m_tile][n_tile]);
          MultiplyAdd<T>(inputs[m_tile], two[2], two[3],
                         sums_[m_tile][n_tile + 1]);
        }
      }
    }
  }

  const GroupedGemm& gemm_;
  const Stage stages_;
  const OutputTile<T, Tiling> tile_;
  const OperandLoader<T, Tiling> loader_;
  float sums_[Tiling::kMTiles][Tiling::kNTiles][4] = {};
};

// A persistent kernel: a grid of any size loops over the tiles.
template <typename T, typename Tiling>
__global__ void __launch_bounds__(Tiling::kThreads, 2)
    GroupedGemmKernel(const __grid_constant__ GroupedGemm gemm) {
  extern __shared__ __align__(128) char gemm_stages[];
  FollowPreviousKernel();
  const int items = *gemm.rows.num_tiles * gemm.column_tiles.value();
  for (int item = blockIdx.x; item < items; item += gridDim.x) {
    MmaTile<T, Tiling> tile(gemm, item, SharedAddress(gemm_stages));
    __syncthreads();  // Waits until the previous tile has left the stages.
    tile.Multiply();
    tile.Store();
  }
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_MMA_CUH_
