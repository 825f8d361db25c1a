// The grouped GEMM for Hopper. Each consumer has 64 of a tile's rows, and all
// its weights. While one consumer loads its inputs, the other's wgmma runs.

#include <cstdint>

#include "kernels/cuda/matmul/grouped_gemm.cuh"
#include "kernels/cuda/wgmma_pipeline.cuh"

namespace quire::kernels::cuda {
namespace {

using Shape = WgmmaTileShape;
using Ring = StageRing<4, Shape::Stages::kPanelBytes>;

// The producer needs many, since it keeps the index of each row that it copies.
constexpr int kProducerRegisters = 104;

template <typename T, typename Run>
__device__ __forceinline__ void ForEachTile(const GroupedGemm& gemm, Run run) {
  const int items = *gemm.rows.num_tiles * gemm.column_tiles.value();
  for (int item = blockIdx.x; item < items; item += gridDim.x)
    run(OutputTile<T, Shape>(gemm, item));
}

template <typename T>
__device__ void Produce(const GroupedGemm& gemm, Ring& ring) {
  RingWriter writer(ring);
  ForEachTile<T>(gemm, [&](const OutputTile<T, Shape>& tile) {
    const OperandLoader<T, Shape> loader(gemm, tile);
#pragma unroll 1
    for (int k = 0; k < gemm.depth; k += kPanelColumns) {
      const int stage = writer.NextEmpty();
      loader.Start(k, {ring.Address(stage)});
      writer.Commit(stage);
    }
  });
  writer.Flush();
}

// A warp's sums for its 16 rows of one tile.
template <typename T>
class WarpSums {
 public:
  __device__ explicit WarpSums(const OutputTile<T, Shape>& tile)
      : tile_(tile),
        first_row_(__shfl_sync(kAllLanes, threadIdx.x, 0) / kWarpSize *
                   kMmaRows) {}

  __device__ void Add(typename Shape::Stages stage) {
    constexpr int kSteps = kPanelColumns / 16;
    if (RoundDown(first_row_, 4 * kMmaRows) >= tile_.rows()) return;
    const int lane = threadIdx.x % kWarpSize;
    uint32_t inputs[kSteps][4] = {};
    if (first_row_ < tile_.rows()) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        LoadMatrices(stage.AtStep(first_row_ + lane % 16, lane / 16, step, 0),
                     inputs[step]);
      }
    }
    FenceRegisters(inputs);
    FenceSums();
    WgmmaFence();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const SharedTile<kPartRows> weights = {
            stage.At(Shape::kRows + part * kPartRows, 0, 0)};
        WgmmaAsync<T, false>(inputs[step], ColumnStep(weights, step), true,
                             sums_[part]);
      }
    }
    WgmmaCommit();
    WgmmaWait<0>();
    FenceSums();
  }

  __device__ void Store() const {
    constexpr int kNGroups = kPartRows / Shape::kNGroupRows;
#pragma unroll
    for (int n_group = 0; n_group < kParts * kNGroups; ++n_group) {
      tile_.Store(
          first_row_, n_group,
          &sums_[n_group / kNGroups][n_group % kNGroups * Shape::kNTiles]);
    }
  }

 private:
  static constexpr int kPartRows = 128;  // Weight rows per wgmma.
  static constexpr int kParts = Shape::kWeightRows / kPartRows;

  __device__ void FenceSums() {
#pragma unroll
    for (auto& part : sums_) FenceRegisters(part);
  }

  const OutputTile<T, Shape>& tile_;
  int first_row_;
  float sums_[kParts][kPartRows / 8][4] = {};
};

template <typename T>
__device__ void Consume(const GroupedGemm& gemm, Ring& ring) {
  RingReader reader(ring);
  ForEachTile<T>(gemm, [&](const OutputTile<T, Shape>& tile) {
    WarpSums<T> sums(tile);
#pragma unroll 1
    for (int k = 0; k < gemm.depth; k += kPanelColumns) {
      const int stage = reader.NextFull();
      sums.Add({ring.Address(stage)});
      reader.Release(stage);
    }
    sums.Store();
    __syncwarp();
  });
}

template <typename T>
__global__ void __launch_bounds__(kPipelineThreads, 1)
    WgmmaGroupedGemmKernel(const __grid_constant__ GroupedGemm gemm) {
  extern __shared__ __align__(kWgmmaTileAlignment) char ring_bytes[];
  auto& ring = *reinterpret_cast<Ring*>(ring_bytes);
  RunPipeline<kProducerRegisters>(
      ring, [&] { Produce<T>(gemm, ring); }, [&] { Consume<T>(gemm, ring); });
}

}  // namespace

void LaunchWgmmaGemm(const GroupedGemm& gemm, DType dtype,
                     int64_t max_row_tiles, Launcher& launcher) {
  WithActivationType(dtype, [&](auto element) {
    LaunchOnTiles<Shape>(
        WgmmaGroupedGemmKernel<decltype(element)>,
        {.threads = kPipelineThreads, .shared_bytes = sizeof(Ring)}, gemm,
        max_row_tiles, launcher);
  });
}

}  // namespace quire::kernels::cuda
