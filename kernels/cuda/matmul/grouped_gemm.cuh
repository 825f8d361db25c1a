// A grouped matrix product on tensor cores: each group of rows meets one
// expert's weights. A "pair" is a token with one of its choices, numbered as
// the choices are. Rows stay where they are, and are gathered as they load.
//
// In every tiling an output sums its terms in one order, 16 at a time, so its
// bits depend on neither the tiling nor the other rows.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_CUH_
#define QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_CUH_

#include <algorithm>
#include <cstdint>

#include "common/rounding.h"
#include "kernels/cuda/activation.cuh"
#include "kernels/cuda/divisor.h"
#include "kernels/cuda/resident_blocks.cuh"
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

// out[pair] = in[pair / pairs_per_row] * transpose(weights[expert of pair]). If
// gated, an expert has two matrices, and `out` is f(first) * second. Strides
// are whole chunks, and `out` is filled to its stride.
struct GroupedProduct {
  GroupedRows rows;
  const void* in = nullptr;
  int32_t in_stride = 0;
  Divisor pairs_per_row;
  const void* weights = nullptr;  // [experts, 1 or 2, outputs, depth]
  int32_t outputs = 0;
  int32_t depth = 0;
  bool gated = false;
  ActivationKind activation = ActivationKind::kSilu;
  void* out = nullptr;
  int32_t out_stride = 0;
  Divisor column_tiles;
};

// A band is the 16 rows of one mma, and a strip its 8 columns. A warp's strips
// come in sheaves. Half of a sheaf is for the gate and half for the up
// projection, or else the halves lie side by side.
inline constexpr int kBandRows = 16;

template <int kRowCount, int kSheafCount, int kStripsPerSheaf>
struct TileShape {
  static constexpr int kRows = kRowCount;
  static constexpr int kStrips = kStripsPerSheaf;
  static constexpr int kSheafRows = kStrips * 8;
  static constexpr int kWeightRows = kSheafCount * kSheafRows;
  static constexpr int kHalfRows = kSheafRows / 2;
  static constexpr int kRun = kHalfRows / 4;  // A lane's outputs of a half.

  // A stage is a panel, with the inputs' rows above the weights'.
  using Stages = SharedTile<kRows + kWeightRows>;

  static constexpr int Columns(bool gated) {
    return gated ? kWeightRows / 2 : kWeightRows;
  }
};

// Sets the grid of `launch`, and the product's `column_tiles`.
template <typename Shape>
void LaunchOnTiles(void (*kernel)(GroupedProduct), LaunchShape launch,
                   GroupedProduct product, int64_t most_row_tiles,
                   Launcher& launcher) {
  const int column_tiles =
      DivideUp(product.outputs, Shape::Columns(product.gated));
  product.column_tiles = Divisor(column_tiles);
  launch.grid.x = std::min<int64_t>(ResidentBlocks(kernel, launch, launcher),
                                    most_row_tiles * column_tiles);
  launcher.Launch(kernel, launch, product);
}

// Hopper's own kernel, for many rows an expert.
using WgmmaTileShape = TileShape<128, 4, 8>;
void LaunchWgmmaProduct(const GroupedProduct& product, DType dtype,
                        int64_t most_row_tiles, Launcher& launcher);

// Where one tile of the output lies.
template <typename T, typename Shape>
class OutputTile {
 public:
  __device__ OutputTile(const GroupedProduct& product, int item)
      : product_(product) {
    // A group's row tiles come together, and share their weights through L2.
    const RowGroup group =
        product.rows.group_of_tile[product.column_tiles.Quotient(item)];
    const int row_tiles = DivideUp(group.rows, Shape::kRows);
    const int local = item - group.first_tile * product.column_tiles.value();
    const int first_row = local % row_tiles * Shape::kRows;
    pairs_ = product.rows.pairs + group.first_row + first_row;
    rows_ = min(group.rows - first_row, Shape::kRows);
    first_column_ = local / row_tiles * Shape::Columns(product.gated);
    expert_ = group.expert;
  }

  __device__ int rows() const { return rows_; }
  __device__ int expert() const { return expert_; }
  __device__ int PairOf(int row) const { return pairs_[row]; }

  // The first output of one half of a sheaf.
  __device__ int ColumnOf(int sheaf, int half) const {
    return first_column_ +
           (product_.gated ? sheaf : 2 * sheaf + half) * Shape::kHalfRows;
  }

  // Stores a warp's sums of the band at `first_row`, from a sheaf's first
  // strip.
  __device__ void Store(int first_row, int sheaf,
                        const float (*sums)[4]) const {
    const int lane = threadIdx.x % kWarpSize;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int row = first_row + i * 8 + lane / 4;
      if (row >= rows_) continue;
      Floats<kRun> halves[2];
#pragma unroll
      for (int j = 0; j < 2 * kRun; ++j)
        halves[j / kRun][j % kRun] = sums[j / 2][i * 2 + j % 2];
      StoreRuns(halves, pairs_[row], ColumnOf(sheaf, 0) + lane % 4 * kRun);
    }
  }

 private:
  static constexpr int kRun = Shape::kRun;

  __device__ void StoreRuns(Floats<kRun> (&halves)[2], int64_t pair,
                            int column) const {
    const int stride = product_.out_stride;
    T* const out = static_cast<T*>(product_.out) + pair * stride + column;
    const auto gate = [&](ActivationKind kind) {
#pragma unroll
      for (int i = 0; i < kRun; ++i)
        halves[0][i] = Activate(kind, halves[0][i]) * halves[1][i];
    };
    if (product_.gated && product_.activation == ActivationKind::kSilu) {
      gate(ActivationKind::kSilu);  // The usual kind, with no branch an output.
    } else if (product_.gated) {
      gate(product_.activation);
    } else if (column + Shape::kHalfRows < stride) {
      StoreFloats(halves[1], out + Shape::kHalfRows);
    }
    if (column < stride) StoreFloats(halves[0], out);
  }

  const GroupedProduct& product_;
  const int32_t* pairs_;
  int rows_;
  int first_column_;
  int expert_;
};

// Copies a tile's operands, by four neighbouring warps. Within half a sheaf the
// weights' rows are permuted, so that a lane's sums are adjacent outputs, which
// it gates and stores with no exchange. Bands with no row are left as they are.
template <typename T, typename Shape>
class OperandLoader {
 public:
  __device__ OperandLoader(const GroupedProduct& product,
                           const OutputTile<T, Shape>& tile)
      : product_(product), rows_(tile.rows()) {
    const int64_t expert_rows = product.outputs * (product.gated ? 2 : 1);
    weights_ = static_cast<const T*>(product.weights) +
               tile.expert() * expert_rows * product.depth;
#pragma unroll
    for (int i = 0; i < kInputCopies; ++i) {
      const int row = i * kBandRows + CopyRow();
      input_rows_[i] =
          row < rows_ ? product.pairs_per_row.Quotient(tile.PairOf(row)) : 0;
    }
#pragma unroll
    for (int i = 0; i < kWeightCopies; ++i) {
      const int row = i * kBandRows + CopyRow();
      const int half = row / Shape::kHalfRows % 2;
      const int strip = row % Shape::kHalfRows / 8;
      const int column = tile.ColumnOf(row / Shape::kSheafRows, half) +
                         row % 8 / 2 * Shape::kRun + strip * 2 + row % 2;
      // Outputs past the last repeat it. They meet zeros in the next product.
      weight_rows_[i] = min(column, product.outputs - 1) +
                        (product.gated ? half * product.outputs : 0);
    }
  }

  // Starts the copies of the panel at depth `k`.
  __device__ void Start(int k, typename Shape::Stages to) const {
    const int column = k + CopyChunk() * kChunkElements;
    const bool within = column < product_.depth;
    const T* const in = static_cast<const T*>(product_.in) + column;
    const T* const weights = weights_ + column;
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

 private:
  static constexpr int kInputCopies = Shape::kRows / kBandRows;
  static constexpr int kWeightCopies = Shape::kWeightRows / kBandRows;

  // What this thread copies of each band.
  __device__ static int CopyRow() {
    return threadIdx.x / kPanelChunks % kBandRows;
  }
  __device__ static int CopyChunk() { return threadIdx.x % kPanelChunks; }

  const GroupedProduct& product_;
  int rows_;
  const T* weights_;  // The expert's.
  int input_rows_[kInputCopies];
  int weight_rows_[kWeightCopies];
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_CUH_
