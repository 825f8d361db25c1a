// Turns a batch's lengths into work lists. A task is a work item for one
// kv-head, and a wave is as many tasks as the device runs at once.

#include <algorithm>

#include "kernels/cuda/attention/plan.cuh"
#include "kernels/cuda/attention/work.h"
#include "kernels/cuda/device.cuh"

namespace quire::kernels::cuda {
namespace {

constexpr int kPlanThreads = 256;

// Splitting a chunk makes at most this many tasks per multiprocessor.
constexpr int kMaxSplitTasks = 8;
// Starting and ending a task takes about as long as this many keys.
constexpr int kTaskOverheadKeys = 256;
// A batch with more waves than this is balanced without spreading splits.
constexpr int kMaxSpreadWaves = 3;

struct PlanArguments {
  AttentionArguments attention;
  int32_t multiprocessors;
  int32_t wave;  // Prefill tasks per wave.
};

// How many entries of each list, and how many states, have been allocated.
struct Counts {
  int decodes;
  int prefills;
  int merges;
  int states;
  unsigned long long chunk_keys;  // NOLINT: atomicAdd takes no uint64_t.
};

class SequencePlanner {
 public:
  __device__ SequencePlanner(const PlanArguments& plan, int seq)
      : plan_(plan),
        arguments_(plan.attention),
        params_(plan.attention.params) {
    const AttentionBatch& batch = params_.batch;
    if (batch.kv_lens[seq] == 0) return;
    const int q_len = batch.q_starts[seq + 1] - batch.q_starts[seq];
    whole_ = {.seq = seq,
              .first_token = batch.q_starts[seq],
              .first_position = batch.kv_lens[seq] - q_len,
              .q_len = q_len,
              .key_end = batch.kv_lens[seq],
              .splits = 1,
              .first_state = WorkItem::kNoStates};
  }

  __device__ bool decodes() const { return whole_.q_len == 1; }
  __device__ bool is_chunk() const { return whole_.q_len > 1; }

  // A decode's splits are aligned to absolute positions.
  __device__ void PlanDecode(Counts& counts) {
    const int position = whole_.key_end - 1;
    const int size =
        DecodeSplitKeys(params_.cache.shape, params_.q_heads, whole_.key_end);
    const int first = RowTile(0).key_begin / size;
    whole_.splits = position / size + 1 - first;
    if (whole_.splits > 1) {
      whole_.first_state = atomicAdd(&counts.states, States());
      for (int head = 0; head < params_.q_heads; ++head)
        arguments_.finished_splits[whole_.seq * params_.q_heads + head] = 0;
      if (params_.cache.shape.latent()) ListMerges(counts);
    }
    WorkItem* next = arguments_.decodes.items +
                     atomicAdd(&counts.decodes, RowTiles() * whole_.splits);
    for (int split = 0; split < whole_.splits; ++split) {
      for (int tile = 0; tile < RowTiles(); ++tile) {
        WorkItem item = RowTile(tile);
        const int begin = (first + split) * size;
        item.split = split;
        item.key_begin = max(item.key_begin, begin);
        item.key_end = min(item.key_end, begin + size);
        *next++ = item;
      }
    }
  }

  // Estimates how many keys all of a chunk's tasks read together.
  __device__ uint64_t ChunkKeys() const {
    return static_cast<uint64_t>(Tasks()) * TaskKeys();
  }

  // The number of splits, and so the result's bits, depends on this sequence
  // alone. The batch decides only whether the splits go to separate blocks.
  __device__ void PlanChunk(Counts& counts) {
    whole_.splits = ChunkSplits();
    const uint64_t waves_keys =
        static_cast<uint64_t>(kMaxSpreadWaves * plan_.wave) * TaskKeys();
    if (whole_.splits > 1 && counts.chunk_keys < waves_keys) {
      const int first = atomicAdd(&counts.states, States());
      if (first + States() <= arguments_.states) whole_.first_state = first;
    }
    const bool spreads = whole_.stores_states();
    if (spreads) ListMerges(counts);
    const int parts = spreads ? whole_.splits : 1;
    WorkItem* next = arguments_.prefills.items +
                     atomicAdd(&counts.prefills, RowTiles() * parts);
    for (int part = 0; part < parts; ++part) {
      // Later rows see more keys, and the longest items should come first.
      for (int tile = RowTiles() - 1; tile >= 0; --tile)
        *next++ = spreads ? RowTile(tile).Split(part) : RowTile(tile);
    }
  }

 private:
  __device__ int TileRows() const {
    return decodes() ? kDecodeRows : PrefillRows(TileDim(params_.cache.shape));
  }
  __device__ int RowTiles() const {
    return DivideUp(whole_.q_len * arguments_.group.value(), TileRows());
  }
  __device__ int Tasks() const {
    return RowTiles() * arguments_.kv_heads.value();
  }
  __device__ int States() const {
    return whole_.q_len * params_.q_heads * whole_.splits;
  }

  // Returns a row tile's item, with only the keys that its rows can see.
  __device__ WorkItem RowTile(int tile) const {
    WorkItem item = whole_;
    item.first_row = tile * TileRows();
    const Divisor& group = arguments_.group;
    const int first = item.first_position + group.Quotient(item.first_row);
    const int last =
        item.first_position + group.Quotient(item.first_row + TileRows() - 1);
    if (params_.window_left != kNoWindow)
      item.key_begin = max(first - params_.window_left, 0);
    if (params_.causal) item.key_end = min(item.key_end, last + 1);
    return item;
  }

  // Returns the keys in the chunk's shortest task, which is its first or last.
  __device__ int TaskKeys() const {
    const WorkItem first = RowTile(0);
    const WorkItem last = RowTile(RowTiles() - 1);
    return max(
        min(first.key_end - first.key_begin, last.key_end - last.key_begin), 0);
  }

  // Returns the number of splits that is fastest if the chunk runs alone.
  __device__ int ChunkSplits() const {
    const int keys = TaskKeys();
    const int max_splits = min(
        MaxChunkSplits(keys), kMaxSplitTasks * plan_.multiprocessors / Tasks());
    const auto time = [&](int splits) {
      return int64_t{DivideUp(Tasks() * splits, plan_.wave)} *
             (keys / splits + kTaskOverheadKeys);
    };
    int best = 1;
    for (int splits = 2; splits <= max_splits; ++splits) {
      if (time(splits) < time(best)) best = splits;
    }
    return best;
  }

  __device__ void ListMerges(Counts& counts) const {
    MergeItem* const items =
        arguments_.merges.items + atomicAdd(&counts.merges, whole_.q_len);
    for (int token = 0; token < whole_.q_len; ++token) {
      items[token] = {
          whole_.first_token + token, whole_.splits,
          whole_.first_state + token * params_.q_heads * whole_.splits};
    }
  }

  const PlanArguments& plan_;
  const AttentionArguments& arguments_;
  const AttentionParams& params_;
  WorkItem whole_ = {};
};

// One block, with one thread per sequence. The order of sequences in a list is
// arbitrary, and affects no result. Decodes allocate their states first, since
// only chunks can do without.
__global__ void __launch_bounds__(kPlanThreads)
    PlanKernel(const __grid_constant__ PlanArguments plan) {
  __shared__ Counts counts;
  const AttentionArguments& arguments = plan.attention;
  const int seqs = arguments.params.batch.num_seqs;
  if (threadIdx.x == 0) counts = {};
  FollowPreviousKernel();
  __syncthreads();
  for (int seq = threadIdx.x; seq < seqs; seq += kPlanThreads) {
    SequencePlanner planner(plan, seq);
    if (planner.decodes()) planner.PlanDecode(counts);
    if (planner.is_chunk()) atomicAdd(&counts.chunk_keys, planner.ChunkKeys());
  }
  __syncthreads();
  for (int seq = threadIdx.x; seq < seqs; seq += kPlanThreads) {
    SequencePlanner planner(plan, seq);
    if (planner.is_chunk()) planner.PlanChunk(counts);
  }
  __syncthreads();
  if (threadIdx.x == 0) {
    *arguments.decodes.size = counts.decodes;
    *arguments.prefills.size = counts.prefills;
    *arguments.merges.size = counts.merges;
    *arguments.decodes.claims = 0;
    *arguments.prefills.claims = 0;
  }
}

}  // namespace

int64_t DecodeCapacity(const AttentionLimits& limits) {
  return MaxDecodeItems(limits.seqs, MaxDecodeSplits(limits), limits.q_heads);
}

// A chunk's splits are spread only in a batch of under kMaxSpreadWaves waves,
// which bounds the number of row tiles that become several items.
int64_t PrefillCapacity(const AttentionLimits& limits) {
  const int64_t tiles = MaxPrefillRowTiles(limits.tokens, limits.seqs,
                                           limits.q_heads, TileDim(limits.kv));
  const int64_t spread = std::min<int64_t>(
      tiles, kMaxSpreadWaves * kMaxPrefillBlocksPerSm * limits.multiprocessors);
  return tiles + spread * (MaxChunkSplits(limits.kv_len) - 1);
}

int64_t StateCapacity(const AttentionLimits& limits) {
  const int64_t decodes =
      int64_t{limits.seqs} * limits.q_heads * MaxDecodeSplits(limits);
  const int splits = MaxChunkSplits(limits.kv_len);
  if (splits == 1) return decodes;
  return decodes + std::min(int64_t{limits.tokens} * limits.q_heads * splits,
                            int64_t{kMaxSplitTasks} * limits.multiprocessors *
                                PrefillRows(TileDim(limits.kv)));
}

void PlanAttention(const AttentionParams& params,
                   const AttentionWorkspace& workspace, Launcher& launcher) {
  const int multiprocessors = workspace.limits.multiprocessors;
  const bool wgmma = launcher.wgmma && FitsWgmma(params.cache.shape);
  launcher.Launch(
      PlanKernel, {1, kPlanThreads},
      PlanArguments{ArgumentsOf(params, workspace), multiprocessors,
                    multiprocessors * (wgmma ? 1 : kMaxPrefillBlocksPerSm)});
}

}  // namespace quire::kernels::cuda
