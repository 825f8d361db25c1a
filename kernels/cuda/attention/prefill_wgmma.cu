// Prefill attention for Hopper. The producer copies a task's queries, and then
// its K and V tiles alternately. Each of the two consumers has 64 rows. They
// ping-pong: while one uses the tensor cores, the other does its softmax.

#include <algorithm>
#include <cstdint>

#include "kernels/cuda/attention/copies.cuh"
#include "kernels/cuda/attention/rows.cuh"
#include "kernels/cuda/resident_blocks.cuh"
#include "kernels/cuda/wgmma_pipeline.cuh"

namespace quire::kernels::cuda {
namespace {

// The counterpart of Tiling, for the consumer warps.
template <int kHeadDim>
struct WgmmaTiling {
  static constexpr bool kDecode = false;
  static constexpr bool kLatent = false;
  static constexpr bool kSplitsKeys = false;
  static constexpr bool kSplitsRows = true;

  static constexpr int kRows = PrefillRows(kHeadDim);
  static constexpr int kKeys = kRows;  // So that any tile fits any stage.
  static constexpr int kWarpRows = 16;
  static constexpr int kWarps = kRows / kWarpRows;
  static constexpr int kWarpKeys = kKeys;
  static constexpr int kWarpColumns = kHeadDim;
  static constexpr int kSteps = kHeadDim / 16;

  using Tile = SharedTile<kRows>;
  // At head size 128, seven stages are all that a multiprocessor holds.
  static constexpr int kStages = 7;
  static constexpr unsigned kCursors = DivideUp(kStages, 3) + 1;
  using Ring = StageRing<kStages, kHeadDim / kPanelColumns * Tile::kPanelBytes>;

  struct Shared {
    __device__ Tile TileAt(int stage) const { return {ring.Address(stage)}; }

    Ring ring;
    // A task's cursor is published with its queries' stage, and the end of work
    // with an empty stage. A task takes at least three stages, so few are live.
    TaskCursor<false> cursors[kCursors];
  };

  // A task that sees no key still has one tile, which is fully masked.
  static __device__ int TileCount(const AttentionTask& task) {
    return max(DivideUp(task.item.key_end - task.FirstKey<kKeys>(0), kKeys), 1);
  }
};

constexpr int kProducerRegisters = 40;

// Named barriers 1 and 2 order the consumers' turns.
constexpr int kProducerBarrier = 3;

template <typename T, int kHeadDim, bool kFp8>
class Producer {
 public:
  using Tiling = WgmmaTiling<kHeadDim>;

  __device__ explicit Producer(typename Tiling::Shared& shared)
      : shared_(shared), ring_(shared.ring) {}

  __device__ void Run(const AttentionArguments& arguments) {
    int next = blockIdx.x;
    for (unsigned count = 0;; ++count) {
      const int stage = ring_.NextEmpty();
      TaskCursor<false>& cursor = shared_.cursors[count % Tiling::kCursors];
      if (IsLeader()) {
        cursor = count == 0 ? TaskCursor<false>{}
                            : shared_.cursors[(count - 1) % Tiling::kCursors];
        cursor.MoveTo(arguments, next);
      }
      asm volatile("bar.sync %0, %1;" ::"n"(kProducerBarrier),
                   "n"(kWarpgroupSize)
                   : "memory");
      if (cursor.done()) {
        Commit(stage, false);
        return ring_.Flush();
      }
      next = FillTiles(arguments, cursor, stage);
    }
  }

 private:
  using Copier = RowCopier<kWarpgroupSize>;
  using Element = std::conditional_t<kFp8, uint8_t, T>;

  static __device__ bool IsLeader() { return threadIdx.x == kConsumerThreads; }

  // Copies a task's tiles. Returns the next task's index, in the leader only.
  __device__ int FillTiles(const AttentionArguments& arguments,
                           const TaskCursor<false>& cursor, int query_stage) {
    const AttentionTask task = cursor.Task(arguments);
    const KvCacheView& cache = arguments.params.cache;
    const int width = cache.shape.head_dim;
    // A row's eight lanes each look up one pass's row, and share it by shuffle.
    static_assert(Tiling::kRows / Copier::kRowsPerPass == kPanelChunks);
    const int row = Copier::Row(Copier::Lane());
    int key = task.FirstKey<Tiling::kKeys>(0) + row;
    int32_t block = task.BlockOf(key);
    Fill<T>(query_stage, arguments.params.q.data, width, task.QueryOffset(row));
    int next = 0;
#pragma unroll 1
    for (int left = Tiling::TileCount(task); left > 0; --left) {
      const int64_t offset = task.KeyOffset(key, block);
      key += Tiling::kKeys;
      block = task.BlockOf(key);
      if (left == 1 && IsLeader()) next = cursor.Claim(arguments);
      Fill<Element>(ring_.NextEmpty(), cache.keys, width, offset);
      Fill<Element>(ring_.NextEmpty(), cache.values, width, offset);
    }
    return next;
  }

  template <typename From>
  __device__ void Fill(int stage, const void* base, int width, int64_t offset) {
    Copier::template Start<kHeadDim>(static_cast<const From*>(base), width,
                                     shared_.TileAt(stage), [=](int pass) {
                                       return __shfl_sync(kAllLanes, offset,
                                                          pass, kPanelChunks);
                                     });
    Commit(stage, sizeof(From) == 1);
  }

  __device__ void Commit(int stage, bool is_fp8) {
    ring_.Commit(stage, [this](int landed) {
      if (kFp8 && last_was_fp8_)
        Copier::template Widen<T, kHeadDim>(shared_.TileAt(landed));
    });
    last_was_fp8_ = is_fp8;
  }

  typename Tiling::Shared& shared_;
  RingWriter<typename Tiling::Ring> ring_;
  bool last_was_fp8_ = false;
};

template <typename T, int kHeadDim>
class Consumer {
 public:
  using Tiling = WgmmaTiling<kHeadDim>;

  __device__ explicit Consumer(typename Tiling::Shared& shared)
      : shared_(shared), ring_(shared.ring) {}

  __device__ void Run(const AttentionArguments& arguments) {
    if (Warpgroup() == 1) PassTurn();
    for (unsigned count = 0;; ++count) {
      const int stage = ring_.NextFull();
      const TaskCursor<false> cursor =
          shared_.cursors[count % Tiling::kCursors];
      if (cursor.done()) break;
      Attend(cursor.Task(arguments), stage);
      // Once it knows that the warp has converged, ptxas keeps descriptors in
      // uniform registers.
      __syncwarp();
    }
    // Consume the last turn, so that no barrier has a pending arrival at exit.
    if (Warpgroup() == 0) AwaitTurn();
  }

 private:
  using Rows = WarpRows<T, Tiling, PlainVariant>;
  using Queries = uint32_t[Tiling::kSteps][4];

  // Each tile's softmax overlaps the previous tile's product with V.
  __device__ void Attend(const AttentionTask& task, int query_stage) {
    Rows rows(task);
    Queries queries;
    LoadQueries(query_stage, queries);
    typename Rows::Logits logits;
    typename Rows::Weights weights;

    int keys = ring_.NextFull();
    AwaitTurn();
    StartDots(queries, keys, logits[0]);
    PassTurn();
    Finish<0>(keys, logits[0]);
    rows.ToWeights(task.FirstKey<Tiling::kKeys>(0), logits);
    Rows::Pack(logits, weights);
    int values = ring_.NextFull();

    const int tiles = Tiling::TileCount(task);
#pragma unroll 1
    for (int tile = 1; tile < tiles; ++tile) {
      keys = ring_.NextFull();
      AwaitTurn();
      StartDots(queries, keys, logits[0]);
      StartValues(weights[0], values, rows.sums()[0]);
      PassTurn();
      Finish<1>(keys, logits[0]);
      rows.ToWeights(task.FirstKey<Tiling::kKeys>(tile), logits);
      // ptxas would hoist the wgmma wait above the softmax, but it moves
      // nothing across the loop in NextFull().
      FenceRegisters(logits[0]);
      const int next_values = ring_.NextFull();
      Finish<0>(values, rows.sums()[0]);
      values = next_values;
      Rows::Pack(logits, weights);
      rows.Rescale();
    }

    StartValues(weights[0], values, rows.sums()[0]);
    Finish<0>(values, rows.sums()[0]);
    rows.Store();
  }

  static __device__ int Lane() { return threadIdx.x % kWarpSize; }
  static __device__ int Warpgroup() { return threadIdx.x / kWarpgroupSize; }

  static __device__ void AwaitTurn() {
    asm volatile("bar.sync %0, %1;" ::"r"(1 + Warpgroup()),
                 "n"(kConsumerThreads));
  }
  static __device__ void PassTurn() {
    asm volatile("bar.arrive %0, %1;" ::"r"(2 - Warpgroup()),
                 "n"(kConsumerThreads));
  }

  // Holding queries in registers frees their stage and saves shared bandwidth.
  __device__ void LoadQueries(int stage, Queries& queries) {
    const auto tile = shared_.TileAt(stage);
#pragma unroll
    for (int step = 0; step < Tiling::kSteps; ++step) {
      LoadMatrices(
          tile.AtStep(Rows::FirstRow() + Lane() % 16, Lane() / 16, step, 0),
          queries[step]);
    }
    ring_.Release(stage);
  }

  template <int kTiles>
  __device__ void StartDots(Queries& queries, int stage,
                            float (&logits)[kTiles][4]) {
    const auto tile = shared_.TileAt(stage);
    FenceRegisters(queries);
    WgmmaFence();
#pragma unroll
    for (int step = 0; step < Tiling::kSteps; ++step) {
      WgmmaAsync<T, false>(queries[step], ColumnStep(tile, step), step > 0,
                           logits);
    }
    WgmmaCommit();
  }

  template <int kSteps, int kTiles>
  __device__ void StartValues(uint32_t (&weights)[kSteps][4], int stage,
                              float (&sums)[kTiles][4]) {
    const auto tile = shared_.TileAt(stage);
    FenceRegisters(weights);
    FenceRegisters(sums);
    WgmmaFence();
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      WgmmaAsync<T, true>(weights[step], RowStep(tile, step), true, sums);
    WgmmaCommit();
  }

  // Waits for the wgmma of `stage`, which kLater others follow, and frees it.
  template <int kLater, int kTiles>
  __device__ void Finish(int stage, float (&sums)[kTiles][4]) {
    WgmmaWait<kLater>();
    FenceRegisters(sums);
    ring_.Release(stage);
  }

  typename Tiling::Shared& shared_;
  RingReader<typename Tiling::Ring> ring_;
};

template <typename T, int kHeadDim, bool kFp8>
__global__ void __launch_bounds__(kPipelineThreads, 1)
    WgmmaAttentionKernel(const __grid_constant__ AttentionArguments arguments) {
  using Tiling = WgmmaTiling<kHeadDim>;
  extern __shared__ __align__(kWgmmaTileAlignment) char shared_bytes[];
  auto& shared = *reinterpret_cast<typename Tiling::Shared*>(shared_bytes);
  RunPipeline<kProducerRegisters>(
      shared.ring, [&] { Producer<T, kHeadDim, kFp8>(shared).Run(arguments); },
      [&] { Consumer<T, kHeadDim>(shared).Run(arguments); });
}

template <typename T, int kHeadDim>
void Launch(const AttentionArguments& arguments, int64_t max_tasks,
            Launcher& launcher) {
  const auto kernel = arguments.params.cache.shape.dtype == DType::kFp8
                          ? WgmmaAttentionKernel<T, kHeadDim, true>
                          : WgmmaAttentionKernel<T, kHeadDim, false>;
  LaunchShape shape{
      .threads = kPipelineThreads,
      .shared_bytes = sizeof(typename WgmmaTiling<kHeadDim>::Shared)};
  shape.grid.x =
      std::min<int64_t>(ResidentBlocks(kernel, shape, launcher), max_tasks);
  launcher.Launch(kernel, shape, arguments);
}

}  // namespace

void LaunchWgmmaPrefill(const AttentionArguments& arguments, int64_t max_tasks,
                        Launcher& launcher) {
  const AttentionParams& params = arguments.params;
  const bool small = params.cache.shape.head_dim <= 64;
  const auto launch =
      params.q.dtype == DType::kF16
          ? (small ? Launch<__half, 64> : Launch<__half, 128>)
          : (small ? Launch<__nv_bfloat16, 64> : Launch<__nv_bfloat16, 128>);
  launch(arguments, max_tasks, launcher);
}

}  // namespace quire::kernels::cuda
