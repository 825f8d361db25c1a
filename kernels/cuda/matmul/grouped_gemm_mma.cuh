// The grouped product by mma.sync, for every chip.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_MMA_CUH_
#define QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_MMA_CUH_

#include <cstdint>

#include "kernels/cuda/matmul/grouped_gemm.cuh"

namespace quire::kernels::cuda {

// A warp has one sheaf. Bands are dealt to the warps in
// turn, so that a tile that is not full still keeps all busy.
template <int kRowWarpCount, int kBandsPerWarp, int kStripsPerWarp,
          int kStageCount>
struct ProductTiling : TileShape<kRowWarpCount * kBandsPerWarp * kBandRows,
                                 4 / kRowWarpCount, kStripsPerWarp> {
  static constexpr int kThreads = 4 * kWarpSize;
  static constexpr int kRowWarps = kRowWarpCount;
  static constexpr int kBands = kBandsPerWarp;
  static constexpr int kStages = kStageCount;

  static constexpr int kSharedBytes =
      kStages * ProductTiling::Stages::kPanelBytes;
  static_assert(kSharedBytes <= 99 << 10, "sm_89 has no more");
};

// Bound by memory: narrow tiles, so that a few experts fill the device, and
// many copies in flight.
using FewRowsTiling = ProductTiling<1, 1, 2, 6>;
// Bound by arithmetic: 64 x 64 sums a warp, for four mma to each ldmatrix.
using ManyRowsTiling = ProductTiling<2, 4, 8, 3>;

// One tile of the output, by one block.
template <typename T, typename Tiling>
class ProductTile {
 public:
  __device__ ProductTile(const GroupedProduct& product, int item,
                         uint32_t shared)
      : product_(product),
        stages_{shared},
        tile_(product, item),
        loader_(product, tile_) {}

  // The stages must be free.
  __device__ void Multiply() {
    constexpr int kAhead = Tiling::kStages - 1;
    const int bands = DivideUp(DivideUp(tile_.rows(), kBandRows) - RowWarp(),
                               Tiling::kRowWarps);
#pragma unroll
    for (int stage = 0; stage < kAhead; ++stage) {
      Load(stage * kPanelColumns, stage);
    }
    int stage = 0;
    int free_stage = kAhead;
#pragma unroll 1
    for (int k = 0; k < product_.depth; k += kPanelColumns) {
      WaitForCopies<kAhead - 1>();
      __syncthreads();
      Load(k + kAhead * kPanelColumns, free_stage);
      AddStage<Tiling::kBands>(stages_.From(stage), bands);
      free_stage = stage;
      stage = stage == kAhead ? 0 : stage + 1;
    }
  }

  __device__ void Store() const {
#pragma unroll
    for (int band = 0; band < Tiling::kBands; ++band)
      tile_.Store(FirstRowOf(band), ColumnWarp(), sums_[band]);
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
  __device__ static int FirstRowOf(int band) {
    return (band * Tiling::kRowWarps + RowWarp()) * kBandRows;
  }

  // Starts one group of copies, of the panel at depth `k` if there is one.
  __device__ void Load(int k, int stage) const {
    if (k < product_.depth) loader_.Start(k, stages_.From(stage));
    CommitCopies();
  }

  // Has straight-line code for each number of `bands` up to kBands.
  template <int kBands>
  __device__ void AddStage(Stage stage, int bands) {
    if (bands < kBands) {
      if constexpr (kBands > 1) AddStage<kBands - 1>(stage, bands);
      return;
    }
    const int input_row = FirstRowOf(0) + Lane() % 16;
    const int weight_row = Tiling::kRows + ColumnWarp() * Tiling::kSheafRows +
                           Lane() / 16 * 8 + Lane() % 8;
#pragma unroll
    for (int step = 0; step < kPanelColumns / 16; ++step) {
      uint32_t inputs[kBands][4];
#pragma unroll
      for (int band = 0; band < kBands; ++band) {
        LoadMatrices(stage.AtStep(input_row, Lane() / 16, step,
                                  2 * band * Tiling::kRowWarps),
                     inputs[band]);
      }
#pragma unroll
      for (int strip = 0; strip < Tiling::kStrips; strip += 2) {
        uint32_t two[4];
        LoadMatrices(stage.AtStep(weight_row, Lane() / 8 % 2, step, strip),
                     two);
#pragma unroll
        for (int band = 0; band < kBands; ++band) {
          MultiplyAdd<T>(inputs[band], two[0], two[1], sums_[band][strip]);
          MultiplyAdd<T>(inputs[band], two[2], two[3], sums_[band][strip + 1]);
        }
      }
    }
  }

  const GroupedProduct& product_;
  const Stage stages_;
  const OutputTile<T, Tiling> tile_;
  const OperandLoader<T, Tiling> loader_;
  float sums_[Tiling::kBands][Tiling::kStrips][4] = {};
};

// A grid of any size walks the tiles.
template <typename T, typename Tiling>
__global__ void __launch_bounds__(Tiling::kThreads, 2)
    GroupedProductKernel(const __grid_constant__ GroupedProduct product) {
  extern __shared__ __align__(128) char product_stages[];
  FollowPreviousKernel();
  const int items = *product.rows.num_tiles * product.column_tiles.value();
  for (int item = blockIdx.x; item < items; item += gridDim.x) {
    ProductTile<T, Tiling> tile(product, item, SharedAddress(product_stages));
    __syncthreads();  // The tile before is done with the stages.
    tile.Multiply();
    tile.Store();
  }
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_MMA_CUH_
