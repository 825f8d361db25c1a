#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/attention/plan.cuh"
#include "kernels/cuda/attention/work.h"
#include "kernels/cuda/device.cuh"

namespace quire::kernels::cuda {

namespace {

constexpr int kEndlessWindow = 1 << 30;

// Assigns aligned byte offsets to consecutive arrays.
class Layout {
 public:
  template <typename T>
  int64_t Add(int64_t count) {
    const int64_t offset = bytes_;
    bytes_ = RoundUp<int64_t>(offset + count * sizeof(T), 256);
    return offset;
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

template <typename T>
T* At(void* base, int64_t offset) {
  return reinterpret_cast<T*>(static_cast<char*>(base) + offset);
}

struct PlanLayout : Layout {
  explicit PlanLayout(const AttentionLimits& limits)
      : sizes(Add<int32_t>(3)),
        claims(Add<uint32_t>(2)),
        decodes(Add<WorkItem>(DecodeCapacity(limits))),
        prefills(Add<WorkItem>(PrefillCapacity(limits))),
        merges(Add<MergeItem>(limits.tokens)),
        finished_splits(Add<uint32_t>(int64_t{limits.seqs} * limits.q_heads)) {}

  int64_t sizes, claims, decodes, prefills, merges, finished_splits;
};

struct StateLayout : Layout {
  explicit StateLayout(const AttentionLimits& limits)
      : weights(Add<SplitWeight>(StateCapacity(limits))),
        values(Add<float>(StateCapacity(limits) * limits.kv.value_dim())),
        folds(Add<char[kFoldBytes]>(MaxChunkSplits(limits.kv_len) > 1
                                        ? kMaxPrefillBlocksPerSm *
                                              limits.multiprocessors
                                        : 0)) {}

  int64_t weights, values, folds;
};

void FillRopeTurns(AttentionArguments& arguments) {
  const int dim = RopeDim(arguments.params.cache.shape);
  for (int pair = 0; pair < dim / 2; ++pair) {
    const double turns = RopeFrequency(arguments.params.rope, dim, pair) /
                         (2 * std::numbers::pi);
    arguments.rope_turns[pair] =
        static_cast<uint32_t>(std::llround(std::fmod(turns, 1.0) * 0x1p32));
  }
}

}  // namespace

int64_t AttentionPlanBytes(const AttentionLimits& limits) {
  return PlanLayout(limits).bytes();
}

int64_t AttentionStateBytes(const AttentionLimits& limits) {
  return StateLayout(limits).bytes();
}

AttentionArguments ArgumentsOf(const AttentionParams& params,
                               const AttentionWorkspace& workspace) {
  const AttentionLimits& limits = workspace.limits;
  const PlanLayout plan(limits);
  const StateLayout state(limits);
  auto* const sizes = At<int32_t>(workspace.plan, plan.sizes);
  auto* const claims = At<uint32_t>(workspace.plan, plan.claims);
  const float scale = params.scale * params.cache.k_scale;
  AttentionArguments arguments = {
      .params = params,
      .scale_log2 = scale * std::numbers::log2e_v<float>,
      .inverse_scale = 1 / scale,
      // A larger cap would change nothing, and its reciprocal would flush to 0.
      .dot_cap = std::min(params.soft_cap / scale, 1e30F),
      .value_dim = params.cache.shape.value_dim(),
      .block_size = Divisor(params.cache.shape.block_size),
      .kv_heads = Divisor(params.cache.shape.kv_heads),
      .group = Divisor(params.q_heads / params.cache.shape.kv_heads),
      .decodes = {sizes, claims, At<WorkItem>(workspace.plan, plan.decodes)},
      .prefills = {sizes + 1, claims + 1,
                   At<WorkItem>(workspace.plan, plan.prefills)},
      .merges = {sizes + 2, At<MergeItem>(workspace.plan, plan.merges)},
      .max_decode_splits = MaxDecodeSplits(limits),
      .max_chunk_splits = MaxChunkSplits(limits.kv_len),
      .states = static_cast<int32_t>(StateCapacity(limits)),
      .split_weights = At<SplitWeight>(workspace.states, state.weights),
      .split_values = At<float>(workspace.states, state.values),
      .finished_splits = At<uint32_t>(workspace.plan, plan.finished_splits),
      .folds = At<char>(workspace.states, state.folds)};
  // Such a window hides nothing, and could overflow a negative position.
  if (params.window_left >= kEndlessWindow)
    arguments.params.window_left = kNoWindow;
  return arguments;
}

void Attention(const AttentionParams& params,
               const AttentionWorkspace& workspace, Launcher& launcher) {
  if (!params.new_k.empty()) AppendKv(params.Append(), launcher);
  AttentionArguments arguments = ArgumentsOf(params, workspace);
  if (params.rope.enabled()) FillRopeTurns(arguments);
  const auto launch = params.q.dtype == DType::kF16
                          ? LaunchAttentionKernels<__half>
                          : LaunchAttentionKernels<__nv_bfloat16>;
  launch(arguments, launcher);
}

}  // namespace quire::kernels::cuda
