// A grouped GEMM on tensor cores: each group of rows is multiplied by one
// expert's weights. A "pair" is a token with one of its chosen experts, indexed
// as in ExpertsParams::choices. Rows are gathered as they load, not moved
// first.
//
// Every tiling sums an output's terms in the same order, 16 at a time, so its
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
  int32_t first_tile;  // An index among all groups' row tiles.
  int32_t first_row;   // In `GroupedRows::pairs`.
  int32_t rows;
};

// The pairs sorted by expert, in device memory. An unused expert has no tile.
struct GroupedRows {
  int32_t* num_tiles = nullptr;
  RowGroup* group_of_tile = nullptr;  // [num_tiles]
  int32_t* pairs = nullptr;           // Group by group.
};

// out[pair] = in[pair / pairs_per_row] * transpose(weights[expert of pair]). If
// gated, an expert has two matrices, and `out` is f(first) * second. Strides
// are whole chunks, and `out` is filled to its stride.
struct GroupedGemm {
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

// An M tile is the 16 rows of one mma, and an N tile its 8 columns. N tiles
// come in N groups. In a gated GEMM, half of an N group is gate columns and
// half the matching up columns. Otherwise its halves are adjacent columns.
inline constexpr int kMmaRows = 16;

template <int kRowCount, int kNGroupCount, int kNTilesPerGroup>
struct TileShape {
  static constexpr int kRows = kRowCount;
  static constexpr int kNTiles = kNTilesPerGroup;
  static constexpr int kNGroupRows = kNTiles * 8;
  static constexpr int kWeightRows = kNGroupCount * kNGroupRows;
  static constexpr int kHalfRows = kNGroupRows / 2;
  static constexpr int kRun = kHalfRows / 4;  // A lane's outputs in each half.

  // A stage is one panel, with the input rows above the weight rows.
  using Stages = SharedTile<kRows + kWeightRows>;

  static constexpr int Columns(bool gated) {
    return gated ? kWeightRows / 2 : kWeightRows;
  }
};

// Launches `kernel`, after setting its grid and the GEMM's `column_tiles`.
template <typename Shape>
void LaunchOnTiles(void (*kernel)(GroupedGemm), LaunchShape launch,
                   GroupedGemm gemm, int64_t max_row_tiles,
                   Launcher& launcher) {
  const int column_tiles = DivideUp(gemm.outputs, Shape::Columns(gemm.gated));
  gemm.column_tiles = Divisor(column_tiles);
  launch.grid.x = std::min<int64_t>(ResidentBlocks(kernel, launch, launcher),
                                    max_row_tiles * column_tiles);
  launcher.Launch(kernel, launch, gemm);
}

// The wgmma kernel for Hopper, which suits many rows per expert.
using WgmmaTileShape = TileShape<128, 4, 8>;
void LaunchWgmmaGemm(const GroupedGemm& gemm, DType dtype,
                     int64_t max_row_tiles, Launcher& launcher);

// Locates and stores one tile of the output.
template <typename T, typename Shape>
class OutputTile {
 public:
  __device__ OutputTile(const GroupedGemm& gemm, int item) : gemm_(gemm) {
    // A group's row tiles are consecutive, so they share weights through L2.
    const RowGroup group =
        gemm.rows.group_of_tile[gemm.column_tiles.Quotient(item)];
    const int row_tiles = DivideUp(group.rows, Shape::kRows);
    const int local = item - group.first_tile * gemm.column_tiles.value();
    const int first_row = local % row_tiles * Shape::kRows;
    pairs_ = gemm.rows.pairs + group.first_row + first_row;
    rows_ = min(group.rows - first_row, Shape::kRows);
    first_column_ = local / row_tiles * Shape::Columns(gemm.gated);
    expert_ = group.expert;
  }

  __device__ int rows() const { return rows_; }
  __device__ int expert() const { return expert_; }
  __device__ int PairOf(int row) const { return pairs_[row]; }

  // Returns the first output column of one half of an N group.
  __device__ int ColumnOf(int n_group, int half) const {
    return first_column_ +
           (gemm_.gated ? n_group : 2 * n_group + half) * Shape::kHalfRows;
  }

  // Stores a warp's sums for the M tile at `first_row`. `sums` points at the N
  // group's first N tile.
  __device__ void Store(int first_row, int n_group,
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
      StoreRuns(halves, pairs_[row], ColumnOf(n_group, 0) + lane % 4 * kRun);
    }
  }

 private:
  static constexpr int kRun = Shape::kRun;

  __device__ void StoreRuns(Floats<kRun> (&halves)[2], int64_t pair,
                            int column) const {
    const int stride = gemm_.out_stride;
    T* const out = static_cast<T*>(gemm_.out) + pair * stride + column;
    const auto gate = [&](ActivationKind kind) {
#pragma unroll
      for (int i = 0; i < kRun; ++i)
        halves[0][i] = Activate(kind, halves[0][i]) * halves[1][i];
    };
    if (gemm_.gated && gemm_.activation == ActivationKind::kSilu) {
      gate(ActivationKind::kSilu);  // A constant kind needs no branches.
    } else if (gemm_.gated) {
      gate(gemm_.activation);
    } else if (column + Shape::kHalfRows < stride) {
      StoreFloats(halves[1], out + Shape::kHalfRows);
    }
    if (column < stride) StoreFloats(halves[0], out);
  }

  const GroupedGemm& gemm_;
  const int32_t* pairs_;
  int rows_;
  int first_column_;
  int expert_;
};

// Copies a tile's operands, using four adjacent warps. Weight rows are permuted
// within half an N group, so that a lane's sums are adjacent outputs, which it
// can gate and store without shuffles. Empty M tiles are not written.
template <typename T, typename Shape>
class OperandLoader {
 public:
  __device__ OperandLoader(const GroupedGemm& gemm,
                           const OutputTile<T, Shape>& tile)
      : gemm_(gemm), rows_(tile.rows()) {
    const int64_t expert_rows = gemm.outputs * (gemm.gated ? 2 : 1);
    weights_ = static_cast<const T*>(gemm.weights) +
               tile.expert() * expert_rows * gemm.depth;
#pragma unroll
    for (int i = 0; i < kInputCopies; ++i) {
      const int row = i * kMmaRows + CopyRow();
      input_rows_[i] =
          row < rows_ ? gemm.pairs_per_row.Quotient(tile.PairOf(row)) : 0;
    }
#pragma unroll
    for (int i = 0; i < kWeightCopies; ++i) {
      const int row = i * kMmaRows + CopyRow();
      const int half = row / Shape::kHalfRows % 2;
      const int n_tile = row % Shape::kHalfRows / 8;
      const int column = tile.ColumnOf(row / Shape::kNGroupRows, half) +
                         row % 8 / 2 * Shape::kRun + n_tile * 2 + row % 2;
      // Columns past the last output repeat it, and meet zeros in the next
      // GEMM.
      weight_rows_[i] = min(column, gemm.outputs - 1) +
                        (gemm.gated ? half * gemm.outputs : 0);
    }
  }

  // Starts the copies of the panel at depth `k`.
  __device__ void Start(int k, typename Shape::Stages to) const {
    const int column = k + CopyChunk() * kChunkElements;
    const bool within = column < gemm_.depth;
    const T* const in = static_cast<const T*>(gemm_.in) + column;
    const T* const weights = weights_ + column;
#pragma unroll
    for (int i = 0; i < kWeightCopies; ++i) {
      CopyChunkAsync(to.At(CopyRow(), CopyChunk(), 0, 2 * (kInputCopies + i)),
                     weights + int64_t{weight_rows_[i]} * gemm_.depth, within);
    }
#pragma unroll
    for (int i = 0; i < kInputCopies; ++i) {
      if (i * kMmaRows >= rows_) break;
      CopyChunkAsync(to.At(CopyRow(), CopyChunk(), 0, 2 * i),
                     in + int64_t{input_rows_[i]} * gemm_.in_stride,
                     within && i * kMmaRows + CopyRow() < rows_);
    }
  }

 private:
  static constexpr int kInputCopies = Shape::kRows / kMmaRows;
  static constexpr int kWeightCopies = Shape::kWeightRows / kMmaRows;

  // These return which chunk of each 16 rows this thread copies.
  __device__ static int CopyRow() {
    return threadIdx.x / kPanelChunks % kMmaRows;
  }
  __device__ static int CopyChunk() { return threadIdx.x % kPanelChunks; }

  const GroupedGemm& gemm_;
  int rows_;
  const T* weights_;  // This tile's expert's weights.
  int input_rows_[kInputCopies];
  int weight_rows_[kWeightCopies];
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_GROUPED_GEMM_CUH_
