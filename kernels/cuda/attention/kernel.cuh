// Attention by mma.sync, for every chip and variant. The query heads that share
// a kv-head are rows of one tile, so K and V are read once for all of them.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_KERNEL_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_KERNEL_CUH_

#include <cstdint>
#include <type_traits>

#include "kernels/cuda/attention/loader.cuh"
#include "kernels/cuda/attention/output.cuh"
#include "kernels/cuda/attention/products.cuh"
#include "kernels/cuda/attention/rope.cuh"
#include "kernels/cuda/attention/rows.cuh"
#include "kernels/cuda/attention/tiling.cuh"

namespace quire::kernels::cuda {

// One thread's share of one task, which the whole block works on.
template <typename T, typename Tiling, typename Variant>
class BlockAttention {
 public:
  __device__ BlockAttention(const AttentionTask& task,
                            typename Tiling::Shared& shared)
      : task_(task),
        item_(task.item),
        arguments_(task.arguments),
        params_(task.arguments.params),
        shared_(shared),
        loader_(task, shared),
        rows_(task) {}

  // The main loop. K and V tiles rotate through four buffers: three copies are
  // in flight while one is used. A latent tile is both, and has three buffers.
  __device__ __forceinline__ void AddTiles() {
    const int32_t blocks[] = {loader_.LookUpBlock(0), loader_.LookUpBlock(1),
                              loader_.LookUpBlock(2)};
    const Products products(task_, loader_);
#pragma unroll
    for (int tile = 0; tile < 3; ++tile)
      loader_.PublishOffset(tile, blocks[tile]);
    __syncthreads();
    loader_.StartKeys(0);
    if constexpr (!Tiling::kLatent) loader_.StartValues(0);
    loader_.StartKeys(1);

#pragma unroll 1
    for (int tile = 0; loader_.FirstKey(tile) < item_.key_end; ++tile) {
      const int32_t block = loader_.LookUpBlock(tile + 3);
      loader_.Await(loader_.Keys(tile));
      if constexpr (Tiling::kLatent) {
        loader_.StartKeys(tile + 2);
      } else {
        loader_.StartValues(tile + 1);
      }
      if (Variant::Rotates(params_)) Rotate(tile);
      Logits logits = {};
      products.DotKeys(loader_.Keys(tile), logits);
      if constexpr (Tiling::kLatent)
        SumAcrossWarps(logits, shared_.partial_logits);
      rows_.ToWeights(loader_.FirstKey(tile), logits);
      rows_.Rescale();
      Weights weights;
      Rows::Pack(logits, weights);

      loader_.PublishOffset(tile + 3, block);
      if constexpr (!Tiling::kLatent) {
        loader_.Await(loader_.Values(tile));
        loader_.StartKeys(tile + 2);
      }
      products.AddValues(loader_.Values(tile), weights, rows_.sums());
    }
  }

  __device__ __forceinline__ void Finish() {
    WaitForCopies<0>();
    if constexpr (Tiling::kSplitsKeys) {
      __syncthreads();
      MergeWarps();
    } else {
      rows_.Store();
    }
  }

 private:
  using Rows = WarpRows<T, Tiling, Variant>;
  using Logits = typename Rows::Logits;
  using Weights = typename Rows::Weights;
  using Products =
      std::conditional_t<Tiling::kRawFp8, Fp8Products<T, Tiling, Rows>,
                         TileProducts<T, Tiling, Rows>>;

  static __device__ int Warp() { return threadIdx.x / kWarpSize; }

  // Applies fused RoPE to a K tile, and to the queries along with the first.
  __device__ void Rotate(int tile) const {
    constexpr int kPanel = Tiling::kLatent ? Tiling::kValuePanels : 0;
    const auto offset_in = [this](const int32_t* offsets) -> uint32_t {
      return offsets == nullptr ? 0 : offsets[item_.seq];
    };
    if (tile == 0) {
      const uint32_t offset = offset_in(params_.rope.q_offsets);
      RotateTile<T, Tiling::kThreads>(
          arguments_, loader_.Queries().From(kPanel),
          [&](int row) { return offset + task_.PositionOf(row); });
    }
    const uint32_t first =
        offset_in(params_.rope.k_offsets) + loader_.FirstKey(tile);
    RotateTile<T, Tiling::kThreads>(arguments_, loader_.Keys(tile).From(kPanel),
                                    [&](int row) { return first + row; });
    __syncthreads();
  }

  // Merges the warps' states, which they exchange through the K and V buffers.
  // Each warp finishes some of the rows.
  __device__ void MergeWarps() {
    const int rows =
        min(kDecodeRows, arguments_.group.value() - item_.first_row);
    rows_.StoreToShared(shared_.warp_states[Warp()]);
    __syncthreads();
    for (int row = Warp(); row < rows; row += Tiling::kWarps)
      MergeWarpStates<T>(task_, row, shared_.warp_states);
    if (!item_.stores_states() || !FinishesLast()) return;
    for (int row = Warp(); row < rows; row += Tiling::kWarps) {
#pragma unroll 1
      for (int column = 0; column < Tiling::kValueDim;
           column += kMergeColumns) {
        MergeSplits<T>(arguments_, item_.first_token, task_.HeadOf(row),
                       task_.FirstState(row), item_.splits, column);
      }
    }
  }

  // Returns whether this block is the last to finish a split of these rows, and
  // so can read all their states. Merging them here saves a launch per layer.
  __device__ bool FinishesLast() const {
    __syncthreads();
    bool last = false;
    if (threadIdx.x == 0) {
      const uint32_t others = item_.splits - 1;
      uint32_t finished;
      asm volatile("atom.acq_rel.gpu.inc.u32 %0, [%1], %2;"
                   : "=r"(finished)
                   : "l"(arguments_.finished_splits +
                         item_.seq * params_.q_heads + task_.HeadOf(0)),
                     "r"(others)
                   : "memory");
      last = finished == others;
    }
    return __syncthreads_or(last);
  }

  const AttentionTask& task_;
  const WorkItem& item_;
  const AttentionArguments& arguments_;
  const AttentionParams& params_;
  typename Tiling::Shared& shared_;
  PagedLoader<T, Tiling, Variant> loader_;
  Rows rows_;
};

template <typename T, typename Tiling, typename Variant>
__global__ void __launch_bounds__(Tiling::kThreads, Tiling::kMinResidentBlocks)
    AttentionKernel(const __grid_constant__ AttentionArguments arguments) {
  extern __shared__ __align__(128) char shared_bytes[];
  auto& shared = *reinterpret_cast<typename Tiling::Shared*>(shared_bytes);
  FollowPreviousKernel();
  // The cursor is in shared memory, since prefill has no registers to spare.
  auto& cursor = shared.cursor;
  if (threadIdx.x == 0) cursor = {};
  for (int next = blockIdx.x;;) {
    if (threadIdx.x == 0) cursor.MoveTo(arguments, next);
    __syncthreads();
    if (cursor.done()) return;
    const AttentionTask task = cursor.Task(arguments);
    BlockAttention<T, Tiling, Variant> attention(task, shared);
    attention.AddTiles();
    next = threadIdx.x == 0 ? cursor.Claim(arguments) : 0;
    attention.Finish();
    __syncthreads();
  }
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_KERNEL_CUH_
