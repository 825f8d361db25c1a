// The grouped product for Hopper. Each consumer has 64 of a tile's rows, and
// all its weights. While one loads its inputs, the other's products run.

#include <cstdint>

#include "kernels/cuda/matmul/grouped_gemm.cuh"
#include "kernels/cuda/wgmma_pipeline.cuh"

namespace quire::kernels::cuda {
namespace {

using Shape = WgmmaTileShape;
using Ring = StageRing<4, Shape::Stages::kPanelBytes>;

// It keeps the place of each row that it copies.
constexpr int kProducerRegisters = 104;

template <typename T, typename Run>
__device__ __forceinline__ void ForEachTile(const GroupedProduct& product,
                                            Run run) {
  const int items = *product.rows.num_tiles * product.column_tiles.value();
  for (int item = blockIdx.x; item < items; item += gridDim.x)
    run(OutputTile<T, Shape>(product, item));
}

template <typename T>
__device__ void Produce(const GroupedProduct& product, Ring& ring) {
  RingWriter writer(ring);
  ForEachTile<T>(product, [&](const OutputTile<T, Shape>& tile) {
    const OperandLoader<T, Shape> loader(product, tile);
#pragma unroll 1
    for (int k = 0; k < product.depth; k += kPanelColumns) {
      const int stage = writer.NextEmpty();
      loader.Start(k, {ring.Address(stage)});
      writer.Commit(stage);
    }
  });
  writer.Flush();
}

// A warp's band of one tile.
template <typename T>
class BandSums {
 public:
  __device__ explicit BandSums(const OutputTile<T, Shape>& tile)
      : tile_(tile),
        first_row_(__shfl_sync(kAllLanes, threadIdx.x, 0) / kWarpSize *
                   kBandRows) {}

  __device__ void Add(typename Shape::Stages stage) {
    constexpr int kSteps = kPanelColumns / 16;
    if (RoundDown(first_row_, 4 * kBandRows) >= tile_.rows()) return;
    const int lane = threadIdx.x % kWarpSize;
    uint32_t inputs[kSteps][4] = {};
    if (first_row_ < tile_.rows()) {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        LoadMatrices(stage.AtStep(first_row_ + lane % 16, lane / 16, step, 0),
                     inputs[step]);
      }
    }
    Pin(inputs);
    PinSums();
    BeginProducts();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        const SharedTile<kPartRows> weights = {
            stage.At(Shape::kRows + part * kPartRows, 0, 0)};
        StartProduct<T, false>(inputs[step], ColumnStep(weights, step), true,
                               sums_[part]);
      }
    }
    CommitProducts();
    WaitForProducts<0>();
    PinSums();
  }

  __device__ void Store() const {
    constexpr int kSheaves = kPartRows / Shape::kSheafRows;
#pragma unroll
    for (int sheaf = 0; sheaf < kParts * kSheaves; ++sheaf) {
      tile_.Store(first_row_, sheaf,
                  &sums_[sheaf / kSheaves][sheaf % kSheaves * Shape::kStrips]);
    }
  }

 private:
  static constexpr int kPartRows = 128;  // Of the weights, in one product.
  static constexpr int kParts = Shape::kWeightRows / kPartRows;

  __device__ void PinSums() {
#pragma unroll
    for (auto& part : sums_) Pin(part);
  }

  const OutputTile<T, Shape>& tile_;
  int first_row_;
  float sums_[kParts][kPartRows / 8][4] = {};
};

template <typename T>
__device__ void Consume(const GroupedProduct& product, Ring& ring) {
  RingReader reader(ring);
  ForEachTile<T>(product, [&](const OutputTile<T, Shape>& tile) {
    BandSums<T> sums(tile);
#pragma unroll 1
    for (int k = 0; k < product.depth; k += kPanelColumns) {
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
    WgmmaGroupedProductKernel(const __grid_constant__ GroupedProduct product) {
  extern __shared__ __align__(kWgmmaTileAlignment) char ring_bytes[];
  auto& ring = *reinterpret_cast<Ring*>(ring_bytes);
  RunPipeline<kProducerRegisters>(
      ring, [&] { Produce<T>(product, ring); },
      [&] { Consume<T>(product, ring); });
}

}  // namespace

void LaunchWgmmaProduct(const GroupedProduct& product, DType dtype,
                        int64_t most_row_tiles, Launcher& launcher) {
  WithActivationType(dtype, [&](auto element) {
    LaunchOnTiles<Shape>(
        WgmmaGroupedProductKernel<decltype(element)>,
        {.threads = kPipelineThreads, .shared_bytes = sizeof(Ring)}, product,
        most_row_tiles, launcher);
  });
}

}  // namespace quire::kernels::cuda
