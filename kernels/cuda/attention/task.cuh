#ifndef QUIRE_KERNELS_CUDA_ATTENTION_TASK_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_TASK_CUH_

#include <cstdint>

#include "kernels/cuda/attention/work.h"

namespace quire::kernels::cuda {

// One split of a work item, for one kv-head. It locates the rows and keys.
struct AttentionTask {
  // `row` is a row of the block's tile. Its token may be past the last one.

  __device__ int TokenOf(int row) const {
    return arguments.group.Quotient(item.first_row + row);
  }
  __device__ int HeadOf(int row) const {
    return kv_head * arguments.group.value() +
           arguments.group.Remainder(item.first_row + row);
  }
  __device__ int PositionOf(int row) const {
    return item.first_position + TokenOf(row);
  }
  __device__ bool Has(int row) const { return TokenOf(row) < item.q_len; }

  // Returns the row's offset in q, or -1 if the row is padding.
  __device__ int64_t QueryOffset(int row) const {
    if (!Has(row)) return -1;
    const AttentionParams& params = arguments.params;
    return (item.first_token + TokenOf(row)) * params.q.stride +
           HeadOf(row) * params.cache.shape.head_dim;
  }

  // Returns the index of the row's first state, if the item stores states.
  __device__ int FirstState(int row) const {
    return item.first_state +
           (TokenOf(row) * arguments.params.q_heads + HeadOf(row)) *
               item.splits;
  }

  // Returns the first key of a tile. Tiles are aligned to absolute positions.
  template <int kKeys>
  __device__ int FirstKey(int tile) const {
    return (item.key_begin & -kKeys) + tile * kKeys;
  }

  // Returns the key's block, or -1 if the key is outside the item.
  __device__ int32_t BlockOf(int key) const {
    if (key < item.key_begin || key >= item.key_end) return -1;
    const AttentionBatch& batch = arguments.params.batch;
    return batch.block_tables[item.seq * batch.block_table_stride +
                              arguments.block_size.Quotient(key)];
  }

  // Returns the key's offset in the cache, or -1.
  __device__ int64_t KeyOffset(int key, int32_t block) const {
    return block < 0 ? -1
                     : arguments.params.cache.Offset(
                           block, arguments.block_size.Remainder(key), kv_head);
  }

  const AttentionArguments& arguments;
  const WorkItem& item;
  const int& kv_head;
};

// Iterates over one persistent block's tasks; it must start zeroed. The first
// task has the block's index, and the rest are claimed from an atomic counter.
// Tasks vary in length, so fixed shares would idle up to a third of the device.
template <bool kDecode>
struct TaskCursor {
  // Returns the index of the next task. One thread calls this once per task,
  // and may do so early to hide the latency.
  __device__ int Claim(const AttentionArguments& arguments) const {
    if (HasMoreSplits()) return index;
    if (tasks <= gridDim.x) return tasks;
    // The last claim brings the count back to zero, for the next launch.
    return gridDim.x + atomicInc(ListOf(arguments).claims, tasks - 1);
  }

  __device__ void MoveTo(const AttentionArguments& arguments, int next) {
    const int split = HasMoreSplits() ? item.split + 1 : 0;
    if (tasks == 0)
      tasks = *ListOf(arguments).size * arguments.kv_heads.value();
    index = next;
    if (done()) return;
    kv_head = arguments.kv_heads.Remainder(index);
    item = ListOf(arguments).items[arguments.kv_heads.Quotient(index)];
    if (!kDecode && item.folds()) item = item.Split(split);
  }

  __device__ bool done() const { return index >= tasks; }
  __device__ AttentionTask Task(const AttentionArguments& arguments) const {
    return {arguments, item, kv_head};
  }

  WorkItem item;
  int kv_head;
  int index;
  int tasks;

 private:
  static __device__ const TaskList& ListOf(
      const AttentionArguments& arguments) {
    return kDecode ? arguments.decodes : arguments.prefills;
  }
  __device__ bool HasMoreSplits() const {
    return !kDecode && item.folds() && !item.is_last_split();
  }
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_TASK_CUH_
