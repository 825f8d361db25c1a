#ifndef QUIRE_KERNELS_CUDA_ATTENTION_TASK_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_TASK_CUH_

#include <cstdint>

#include "kernels/cuda/attention/work.h"

namespace quire::kernels::cuda {

// One split of a work item, for one kv-head: where its rows and keys are.
struct AttentionTask {
  // For a row of the block's tile. Its token may be past the sequence's last.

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

  // The row's place in q, or -1.
  __device__ int64_t QueryOffset(int row) const {
    if (!Has(row)) return -1;
    const AttentionParams& params = arguments.params;
    return (item.first_token + TokenOf(row)) * params.q.stride +
           HeadOf(row) * params.cache.shape.head_dim;
  }

  // The row's state for the first split, if the item stores states.
  __device__ int FirstState(int row) const {
    return item.first_state +
           (TokenOf(row) * arguments.params.q_heads + HeadOf(row)) *
               item.splits;
  }

  // Tiles of keys sit at absolute positions.
  template <int kKeys>
  __device__ int FirstKey(int tile) const {
    return (item.key_begin & -kKeys) + tile * kKeys;
  }

  // -1 for a key outside the item, which must not be read.
  __device__ int32_t BlockOf(int key) const {
    if (key < item.key_begin || key >= item.key_end) return -1;
    const AttentionBatch& batch = arguments.params.batch;
    return batch.block_tables[item.seq * batch.block_table_stride +
                              arguments.block_size.Quotient(key)];
  }

  // The key's place in the cache, or -1.
  __device__ int64_t KeyOffset(int key, int32_t block) const {
    return block < 0 ? -1
                     : arguments.params.cache.Offset(
                           block, arguments.block_size.Remainder(key), kv_head);
  }

  const AttentionArguments& arguments;
  const WorkItem& item;
  const int& kv_head;
};

// Goes through one block's tasks, from a value of all zeros. The first has the
// block's index, and the rest go to whichever block asks first: tasks differ in
// length, and fixed shares leave up to a third of the device idle.
template <bool kDecode>
struct TaskWalk {
  // The index of the next task. One thread asks, once for each task, and may do
  // so early to hide the latency.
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
