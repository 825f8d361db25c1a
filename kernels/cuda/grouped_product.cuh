// A grouped matrix product on tensor cores: each group of rows meets one
// expert's weights. A "pair" is a token with one of its choices, numbered as
// the choices are. Rows stay where they are, and are gathered as they load.
//
// In every tiling an output sums its terms in one order, 16 at a time, so its
// bits depend on neither the tiling nor the other rows.

#ifndef QUIRE_KERNELS_CUDA_GROUPED_PRODUCT_CUH_
#define QUIRE_KERNELS_CUDA_GROUPED_PRODUCT_CUH_

#include <cstdint>

#include "common/rounding.h"
#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/divisor.h"
#include "kernels/cuda/tensor_cores.cuh"
#include "kernels/cuda/vectors.cuh"

namespace quire::kernels::cuda {

// The pairs that chose one expert.
struct alignas(16) RowGroup {
  int32_t expert;
  int32_t first_tile;  // Counting the row tiles of all groups.
  int32_t first_row;   // In `GroupedRows::pairs`.
  int32_t rows;
};

// In device memory. An expert that no token chose has no tile.
struct GroupedRows {
  int32_t* num_tiles = nullptr;
  RowGroup* group_of_tile = nullptr;  // [num_tiles]
  int32_t* pairs = nullptr;           // Group by group.
};

// out[pair] = in[pair / pairs_a_row] * transpose(weights[expert of pair]). If
// gated, an expert has two matrices, and `out` is f(first) * second. Strides
// are whole chunks, and `out` is filled to its stride.
struct GroupedProduct {
  GroupedRows rows;
  const void* in = nullptr;
  int32_t in_stride = 0;
  Divisor pairs_a_row;
  const void* weights = nullptr;  // [experts, 1 or 2, outputs, depth]
  int32_t outputs = 0;
  int32_t depth = 0;
  bool gated = false;
  ActivationKind activation = ActivationKind::kSilu;
  void* out = nullptr;
  int32_t out_stride = 0;
  Divisor column_tiles;
};

// A band is the 16 rows of one mma, and a strip its 8 columns. Bands are dealt
// to the warps in turn, so that a tile that is not full still keeps all busy.
template <int kRowWarpCount, int kBandsAWarp, int kStripsAWarp, int kStageCount>
struct ProductTiling {
  static constexpr int kThreads = 4 * kWarpSize;
  static constexpr int kBandRows = 16;
  static constexpr int kRowWarps = kRowWarpCount;
  static constexpr int kBands = kBandsAWarp;
  static constexpr int kStrips = kStripsAWarp;
  static constexpr int kStages = kStageCount;

  static constexpr int kRows = kRowWarps * kBands * kBandRows;
  static constexpr int kWarpWeightRows = kStrips * 8;
  static constexpr int kWeightRows = 4 / kRowWarps * kWarpWeightRows;

  // A stage is a panel, with the inputs' rows above the weights'.
  using Stages = SharedTile<kRows + kWeightRows>;
  static constexpr int kSharedBytes = kStages * Stages::kPanelBytes;
  static_assert(kSharedBytes <= 99 << 10, "sm_89 has no more");
  static_assert(kThreads == kBandRows * kPanelChunks, "a band a copy");

  static constexpr int Columns(bool gated) {
    return gated ? kWeightRows / 2 : kWeightRows;
  }
};

// Bound by memory: narrow tiles, so that a few experts fill the device, and
// many copies in flight.
using FewRowsTiling = ProductTiling<1, 1, 2, 6>;
// Bound by arithmetic: 64 x 64 sums a warp, for four mma to each ldmatrix.
using ManyRowsTiling = ProductTiling<2, 4, 8, 3>;

// One tile of the output, by one block.
//
// Half of a warp's strips are for the gate and half for the up projection, or
// else the halves lie side by side. Within a half the weights' rows are
// permuted as they load, so that a lane's sums are adjacent outputs, which it
// gates and stores with no exchange.
template <typename T, typename Tiling>
class ProductTile {
 public:
  __device__ ProductTile(const GroupedProduct& product, int item,
                         uint32_t shared)
      : product_(product), stages_{shared} {
    // A group's row tiles come together, and share their weights through L2.
    const RowGroup group =
        product.rows.group_of_tile[product.column_tiles.Quotient(item)];
    const int row_tiles = DivideUp(group.rows, Tiling::kRows);
    const int local = item - group.first_tile * product.column_tiles.value();
    const int first_row = local % row_tiles * Tiling::kRows;
    pairs_ = product.rows.pairs + group.first_row + first_row;
    rows_ = min(group.rows - first_row, Tiling::kRows);
    first_column_ = local / row_tiles * Tiling::Columns(product.gated);
    const int64_t expert_rows = product.outputs * (product.gated ? 2 : 1);
    weights_ = static_cast<const T*>(product.weights) +
               group.expert * expert_rows * product.depth;
    FindSources();
  }

  // The stages must be free.
  __device__ void Multiply() {
    constexpr int kAhead = Tiling::kStages - 1;
    const int bands =
        DivideUp(DivideUp(rows_, kBandRows) - RowWarp(), Tiling::kRowWarps);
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
    const int column = ColumnOf(ColumnWarp(), 0) + Lane() % 4 * kRun;
#pragma unroll
    for (int i = 0; i < 2 * Tiling::kBands; ++i) {
      const int band = i / 2;
      const int row = FirstRowOf(band) + i % 2 * 8 + Lane() / 4;
      if (row >= rows_) continue;
      Floats<kRun> halves[2];
#pragma unroll
      for (int j = 0; j < 2 * kRun; ++j) {
        halves[j / kRun][j % kRun] = sums_[band][j / 2][i % 2 * 2 + j % 2];
      }
      StoreRuns(halves, pairs_[row], column);
    }
  }

 private:
  using Stage = typename Tiling::Stages;
  static constexpr int kBandRows = Tiling::kBandRows;
  static constexpr int kHalfRows = Tiling::kWarpWeightRows / 2;
  static constexpr int kRun = kHalfRows / 4;  // A lane's outputs of a half.
  static constexpr int kInputCopies = Tiling::kRows / kBandRows;
  static constexpr int kWeightCopies = Tiling::kWeightRows / kBandRows;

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
  // What this thread copies of each band.
  __device__ static int CopyRow() { return threadIdx.x / kPanelChunks; }
  __device__ static int CopyChunk() { return threadIdx.x % kPanelChunks; }

  // The first output of one half of a warp's strips.
  __device__ int ColumnOf(int warp, int half) const {
    return first_column_ +
           (product_.gated ? warp : 2 * warp + half) * kHalfRows;
  }

  __device__ void FindSources() {
#pragma unroll
    for (int i = 0; i < kInputCopies; ++i) {
      const int row = i * kBandRows + CopyRow();
      input_rows_[i] =
          row < rows_ ? product_.pairs_a_row.Quotient(pairs_[row]) : 0;
    }
#pragma unroll
    for (int i = 0; i < kWeightCopies; ++i) {
      const int row = i * kBandRows + CopyRow();
      const int half = row / kHalfRows % 2;
      const int strip = row % kHalfRows / 8;
      const int column = ColumnOf(row / Tiling::kWarpWeightRows, half) +
                         row % 8 / 2 * kRun + strip * 2 + row % 2;
      // Outputs past the last repeat it. They meet zeros in the next product.
      weight_rows_[i] = min(column, product_.outputs - 1) +
                        (product_.gated ? half * product_.outputs : 0);
    }
  }

  // Starts one group of copies, of the panel at depth `k` if there is one.
  __device__ void Load(int k, int stage) const {
    if (k < product_.depth) {
      const int column = k + CopyChunk() * kChunkElements;
      const bool within = column < product_.depth;
      const T* const in = static_cast<const T*>(product_.in) + column;
      const T* const weights = weights_ + column;
      const Stage to = stages_.From(stage);
#pragma unroll
      for (int i = 0; i < kWeightCopies; ++i) {
        CopyChunkAsync(to.At(CopyRow(), CopyChunk(), 0, 2 * (kInputCopies + i)),
                       weights + int64_t{weight_rows_[i]} * product_.depth,
                       within);
      }
#pragma unroll
      for (int i = 0; i < kInputCopies; ++i) {
        if (i * kBandRows >= rows_) break;
        CopyChunkAsync(to.At(CopyRow(), CopyChunk(), 0, 2 * i),
                       in + int64_t{input_rows_[i]} * product_.in_stride,
                       within && i * kBandRows + CopyRow() < rows_);
      }
    }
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
    const int weight_row = Tiling::kRows +
                           ColumnWarp() * Tiling::kWarpWeightRows +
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

  __device__ void StoreRuns(Floats<kRun> (&halves)[2], int64_t pair,
                            int column) const {
    const int stride = product_.out_stride;
    T* const out = static_cast<T*>(product_.out) + pair * stride + column;
    if (product_.gated) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        halves[0][i] =
            Activate(product_.activation, halves[0][i]) * halves[1][i];
      }
    } else if (column + kHalfRows < stride) {
      StoreFloats(halves[1], out + kHalfRows);
    }
    if (column < stride) StoreFloats(halves[0], out);
  }

  const GroupedProduct& product_;
  const Stage stages_;
  const int32_t* pairs_;
  int rows_;
  int first_column_;
  const T* weights_;  // The expert's.
  int input_rows_[kInputCopies];
  int weight_rows_[kWeightCopies];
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

#endif  // QUIRE_KERNELS_CUDA_GROUPED_PRODUCT_CUH_
