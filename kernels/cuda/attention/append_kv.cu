// Stores new keys and values in the cache, by slot or at their sequences' ends.

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/attention/cache_store.cuh"

namespace quire::kernels::cuda {
namespace {

constexpr int kSize = 8;

struct Slot {
  int64_t block = -1;  // Negative if the row is not to be stored.
  int64_t token = 0;
};

__device__ Slot SlotInBatch(const AttentionBatch& batch, int block_size,
                            int row) {
  // Finds the first sequence that starts after the row.
  int next = 0;
  for (int end = batch.num_seqs + 1; next < end;) {
    const int middle = (next + end) / 2;
    if (batch.q_starts[middle] <= row) {
      next = middle + 1;
    } else {
      end = middle;
    }
  }
  if (next == 0 || next > batch.num_seqs) return {};
  const int seq = next - 1;
  const int position = batch.kv_lens[seq] - (batch.q_starts[next] - row);
  if (position < 0) return {};  // Padding.
  const int32_t* table = batch.block_tables + seq * batch.block_table_stride;
  return {table[position / block_size], position % block_size};
}

__device__ Slot SlotOf(const AppendKvParams& params, int row) {
  const int block_size = params.cache.shape.block_size;
  if (params.slots == nullptr)
    return SlotInBatch(params.batch, block_size, row);
  const int64_t slot = params.slots[row];
  return slot < 0 ? Slot{} : Slot{slot / block_size, slot % block_size};
}

// Each thread stores one vector of a row of k, and the same vector of v.
template <typename T>
__global__ void AppendKvKernel(const __grid_constant__ AppendKvParams params) {
  FollowPreviousKernel();
  const int row = blockIdx.x;
  const int column = ItemOfThread() * kSize;
  if (column >= params.k.cols) return;
  const Slot slot = SlotOf(params, row);
  if (slot.block < 0) return;

  const KvCacheView& cache = params.cache;
  const KvShape& shape = cache.shape;
  const int in_head = column % shape.head_dim;
  const int in_rotary_key = in_head - shape.value_dim();
  const bool rotary = in_rotary_key >= 0;
  const int64_t offset =
      rotary ? cache.RotaryOffset(slot.block, slot.token) + in_rotary_key
             : cache.Offset(slot.block, slot.token, column / shape.head_dim) +
                   in_head;
  const auto store = [&](const MatrixView& from, void* base, float scale) {
    HeadTarget<T>::At(base, shape.dtype, offset, scale)
        .Store(LoadFloats<kSize>(RowOf<T>(from, row) + column), 0);
  };
  store(params.k, rotary ? cache.rotary_keys : cache.keys, cache.k_scale);
  if (!shape.latent()) store(params.v, cache.values, cache.v_scale);
}

}  // namespace

void AppendKv(const AppendKvParams& params, Launcher& launcher) {
  if (params.slots == nullptr && params.batch.num_seqs == 0) return;
  WithActivationType(params.k.dtype, [&](auto element) {
    launcher.Launch(AppendKvKernel<decltype(element)>,
                    ThreadPerItem(params.k.rows, params.k.cols / kSize),
                    params);
  });
}

}  // namespace quire::kernels::cuda
