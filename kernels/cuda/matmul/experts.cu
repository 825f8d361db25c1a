// Experts() runs four kernels: one sorts the (token, expert) pairs by expert,
// two grouped GEMMs compute each pair's result, and the last sums each token's.

#include <algorithm>
#include <cstddef>

#include "kernels/cuda/matmul/experts.h"
#include "kernels/cuda/matmul/grouped_gemm_mma.cuh"
#include "kernels/cuda/operations.h"

namespace quire::kernels::cuda {
namespace {

// Returns the most row tiles that any routing of `pairs` can need.
int64_t MaxRowTiles(int64_t pairs, int experts, int tile_rows) {
  return std::min(pairs, experts + pairs / tile_rows);
}

// The byte offsets of the workspace's arrays.
struct WorkspaceLayout {
  WorkspaceLayout(int64_t tokens, const ExpertLimits& sizes) {
    const int64_t count = tokens * sizes.choices_per_token;
    num_tiles = Take(sizeof(int32_t));
    groups = Take(MaxRowTiles(count, sizes.count, FewRowsTiling::kRows) *
                  sizeof(RowGroup));
    pairs = Take(count * sizeof(int32_t));
    activated = Take(count * PackedStride(sizes.width) * sizeof(uint16_t));
    results = Take(count * sizes.hidden * sizeof(uint16_t));
  }

  int64_t Take(int64_t size) {
    const int64_t offset = RoundUp(bytes, 256);
    bytes = offset + size;
    return offset;
  }

  int64_t bytes = 0;
  int64_t num_tiles, groups, pairs, activated, results;
};

struct Grouping {
  const ExpertChoice* choices = nullptr;
  int32_t pairs = 0;
  int32_t experts = 0;
  Divisor tile_rows;
  GroupedRows rows;
};

// Returns `total` plus the lower lanes' counts, and adds all counts to `total`.
__device__ int WarpExclusiveScan(int count, int& total) {
  int through = count;
#pragma unroll
  for (int step = 1; step < kWarpSize; step *= 2) {
    const int before = __shfl_up_sync(kAllLanes, through, step);
    if (threadIdx.x % kWarpSize >= step) through += before;
  }
  const int first = total + through - count;
  total += __shfl_sync(kAllLanes, through, kWarpSize - 1);
  return first;
}

// One warp lists the row tiles, and turns each count into a group's first row.
__device__ void ListTiles(const Grouping& grouping, int* counts) {
  const Divisor& tile_rows = grouping.tile_rows;
  int all_rows = 0;
  int all_tiles = 0;
  for (int expert = threadIdx.x; expert < RoundUp(grouping.experts, kWarpSize);
       expert += kWarpSize) {
    const int rows = counts[expert];
    const int tiles = tile_rows.Quotient(rows + tile_rows.value() - 1);
    const RowGroup group = {.expert = expert,
                            .first_tile = WarpExclusiveScan(tiles, all_tiles),
                            .first_row = WarpExclusiveScan(rows, all_rows),
                            .rows = rows};
    counts[expert] = group.first_row;
    for (int i = 0; i < tiles; ++i) {
      grouping.rows.group_of_tile[group.first_tile + i] = group;
    }
  }
  if (threadIdx.x == 0) *grouping.rows.num_tiles = all_tiles;
}

// A counting sort, in one block. The order within a group is arbitrary, since
// no result depends on it.
__global__ void __launch_bounds__(1024)
    GroupChoicesKernel(const __grid_constant__ Grouping grouping) {
  __shared__ int counters[kMaxExperts];
  FollowPreviousKernel();
  const auto for_each_pair = [&](auto use) {
    for (int pair = threadIdx.x; pair < grouping.pairs; pair += blockDim.x) {
      const int expert = grouping.choices[pair].expert;
      if (expert != kNoExpert) use(pair, atomicAdd(&counters[expert], 1));
    }
  };
  for (int i = threadIdx.x; i < RoundUp(grouping.experts, kWarpSize);
       i += blockDim.x) {
    counters[i] = 0;
  }
  __syncthreads();
  for_each_pair([](int, int) {});
  __syncthreads();
  if (threadIdx.x < kWarpSize) ListTiles(grouping, counters);
  __syncthreads();
  for_each_pair([&](int pair, int row) { grouping.rows.pairs[row] = pair; });
}

struct Combine {
  const ExpertChoice* choices = nullptr;
  int32_t choices_per_token = 0;
  MatrixView results;  // One row per pair; unwritten for kNoExpert.
  MatrixView out;
};

template <typename T>
__global__ void CombineKernel(const __grid_constant__ Combine combine) {
  using Chunk = Vector<T, kChunkElements>;
  constexpr int kAtOnce = 8;  // Loads in flight.
  FollowPreviousKernel();
  const int column = ItemOfThread() * kChunkElements;
  if (column >= combine.out.cols) return;
  Floats<kChunkElements> sums = {};
  const int end = (blockIdx.x + 1) * combine.choices_per_token;
#pragma unroll 1
  for (int first = end - combine.choices_per_token; first < end;
       first += kAtOnce) {
    ExpertChoice choices[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < end) choices[i] = combine.choices[first + i];
    }
    Chunk results[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (choices[i].expert == kNoExpert) continue;
      results[i] = Chunk::Load(RowOf<T>(combine.results, first + i) + column);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (choices[i].expert == kNoExpert) continue;
      const auto result = results[i].template As<float>();
#pragma unroll
      for (int j = 0; j < kChunkElements; ++j) {
        sums[j] = fmaf(choices[i].weight, result[j], sums[j]);
      }
    }
  }
  sums.Store(RowOf<float>(combine.out, blockIdx.x) + column);
}

template <typename T, typename Tiling>
void LaunchGemm(const GroupedGemm& gemm, DType dtype, int64_t max_row_tiles,
                Launcher& launcher) {
  if (launcher.wgmma && Tiling::kRows == WgmmaTileShape::kRows)
    return LaunchWgmmaGemm(gemm, dtype, max_row_tiles, launcher);
  LaunchOnTiles<Tiling>(
      GroupedGemmKernel<T, Tiling>,
      {.threads = Tiling::kThreads, .shared_bytes = Tiling::kSharedBytes}, gemm,
      max_row_tiles, launcher);
}

template <typename T, typename Tiling>
void LaunchExperts(const ExpertsParams& params, std::byte* workspace,
                   Launcher& launcher) {
  const ExpertLimits sizes = {.count = params.down->count,
                              .choices_per_token = params.choices_per_token,
                              .hidden = params.in.cols,
                              .width = params.down->inputs};
  const int pairs = params.in.rows * params.choices_per_token;
  const WorkspaceLayout at(params.in.rows, sizes);
  const GroupedRows rows = {
      .num_tiles = reinterpret_cast<int32_t*>(workspace + at.num_tiles),
      .group_of_tile = reinterpret_cast<RowGroup*>(workspace + at.groups),
      .pairs = reinterpret_cast<int32_t*>(workspace + at.pairs)};
  launcher.Launch(
      GroupChoicesKernel, {dim3(1), std::min(RoundUp(pairs, kWarpSize), 1024)},
      {params.choices, pairs, sizes.count, Divisor(Tiling::kRows), rows});

  const int64_t row_tiles = MaxRowTiles(pairs, sizes.count, Tiling::kRows);
  const int32_t padded_width = PackedStride(sizes.width);
  LaunchGemm<T, Tiling>({.rows = rows,
                         .in = params.in.data,
                         .in_stride = static_cast<int32_t>(params.in.stride),
                         .pairs_per_row = Divisor(params.choices_per_token),
                         .weights = params.gate_up->pieces.front().data.get(),
                         .outputs = sizes.width,
                         .depth = sizes.hidden,
                         .gated = true,
                         .activation = params.activation,
                         .out = workspace + at.activated,
                         .out_stride = padded_width,
                         .column_tiles = Divisor()},
                        params.in.dtype, row_tiles, launcher);
  LaunchGemm<T, Tiling>({.rows = rows,
                         .in = workspace + at.activated,
                         .in_stride = padded_width,
                         .pairs_per_row = Divisor(1),
                         .weights = params.down->pieces.front().data.get(),
                         .outputs = sizes.hidden,
                         .depth = padded_width,
                         .out = workspace + at.results,
                         .out_stride = sizes.hidden,
                         .column_tiles = Divisor()},
                        params.in.dtype, row_tiles, launcher);

  const MatrixView results = {workspace + at.results, params.in.dtype, pairs,
                              sizes.hidden, sizes.hidden};
  launcher.Launch(
      CombineKernel<T>,
      ThreadPerItem(params.out.rows, sizes.hidden / kChunkElements),
      {params.choices, params.choices_per_token, results, params.out});
}

}  // namespace

int64_t ExpertsWorkspaceBytes(int32_t tokens, const ExpertLimits& limits) {
  return WorkspaceLayout(tokens, limits).bytes;
}

void Experts(const ExpertsParams& params, void* workspace, Launcher& launcher) {
  if (params.in.rows == 0) return;
  // While the average expert fits one narrow tile, few experts need a second.
  const bool few = params.in.rows * params.choices_per_token <=
                   params.down->count * FewRowsTiling::kRows;
  WithActivationType(params.in.dtype, [&](auto element) {
    using T = decltype(element);
    const auto launch = few ? LaunchExperts<T, FewRowsTiling>
                            : LaunchExperts<T, ManyRowsTiling>;
    launch(params, static_cast<std::byte*>(workspace), launcher);
  });
}

}  // namespace quire::kernels::cuda
