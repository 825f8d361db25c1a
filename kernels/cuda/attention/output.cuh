// Merges a row's partial softmax states, and writes its output.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_OUTPUT_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_OUTPUT_CUH_

#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernels/cuda/attention/task.cuh"
#include "kernels/cuda/attention/work.h"
#include "kernels/cuda/device.cuh"

namespace quire::kernels::cuda {

// Finite, so that subtracting it from a masked logit gives -inf and not NaN.
// Sigmoid attention keeps it as every state's largest logit, so its states
// merge by adding up.
inline constexpr float kLowestLogit = -1e30F;

// Adds the sink to `weight`, which covers all of a row's keys, and returns the
// factor that normalises the row's sums. One thread per row sets `writes_lse`.
__device__ inline float FinishRow(const AttentionParams& params, int token,
                                  int head, SplitWeight weight,
                                  bool writes_lse) {
  float factor = params.cache.v_scale;
  if (params.sigmoid) return factor;
  if (params.sinks != nullptr) {
    const float sink =
        __fmul_rn(params.sinks[head], std::numbers::log2e_v<float>);
    const float largest = fmaxf(weight.largest, sink);
    const float rescale = Exp2(weight.largest - largest);
    weight = {largest, fmaf(weight.total, rescale, Exp2(sink - largest))};
    factor *= rescale;
  }
  if (writes_lse && params.lse.data != nullptr) {
    static_cast<float*>(params.lse.data)[token * params.lse.stride + head] =
        (weight.largest + __log2f(weight.total)) * std::numbers::ln2_v<float>;
  }
  return weight.total == 0 ? 0 : __fdividef(factor, weight.total);
}

// Calls `write(store)`, where `store(column, low, high)` writes two
// neighbouring sums, times `factor`, to one head of one row of the output.
template <typename T, typename Write>
__device__ void WriteHead(const AttentionArguments& arguments, int token,
                          int head, float factor, Write write) {
  const MatrixView& out = arguments.params.out;
  const int64_t first = token * out.stride + head * arguments.value_dim;
  if (out.dtype == DType::kF32) {
    float* const to = static_cast<float*>(out.data) + first;
    write([=](int column, float low, float high) {
      *reinterpret_cast<float2*>(to + column) = {low * factor, high * factor};
    });
  } else {
    T* const to = static_cast<T*>(out.data) + first;
    write([=](int column, float low, float high) {
      *reinterpret_cast<uint32_t*>(to + column) =
          PackPair<T>(low * factor, high * factor);
    });
  }
}

// One warp finishes one decode row by merging the `states` of the block's
// warps, each of which covered some of the keys.
template <typename T, typename WarpState, int kWarps>
__device__ void MergeWarpStates(const AttentionTask& task, int row,
                                const WarpState (&states)[kWarps]) {
  const AttentionArguments& arguments = task.arguments;
  const WorkItem& item = task.item;
  const int head = task.HeadOf(row);
  const int lane = threadIdx.x % kWarpSize;
  SplitWeight merged = {kLowestLogit, 0};
  float scales[kWarps];
#pragma unroll
  for (const WarpState& state : states) {
    merged.largest = fmaxf(merged.largest, state.weights[row].largest);
  }
#pragma unroll
  for (int w = 0; w < kWarps; ++w) {
    const SplitWeight weight = states[w].weights[row];
    scales[w] = Exp2(weight.largest - merged.largest);
    merged.total = fmaf(weight.total, scales[w], merged.total);
  }

  const bool only_split = !item.stores_states();
  const int state = task.FirstState(row) + item.split;
  if (!only_split && lane == 0) arguments.split_weights[state] = merged;
  const float factor = only_split
                           ? FinishRow(arguments.params, item.first_token, head,
                                       merged, lane == 0)
                           : 1;
#pragma unroll 1
  for (int column = 2 * lane; column < arguments.value_dim;
       column += 2 * kWarpSize) {
    float2 sum = {};
#pragma unroll
    for (int w = 0; w < kWarps; ++w) {
      const auto part =
          *reinterpret_cast<const float2*>(&states[w].values[row][column]);
      sum = {fmaf(part.x, scales[w], sum.x), fmaf(part.y, scales[w], sum.y)};
    }
    if (only_split) {
      WriteHead<T>(arguments, item.first_token, head, factor,
                   [&](auto store) { store(column, sum.x, sum.y); });
    } else {
      *reinterpret_cast<float2*>(arguments.SplitValues(state) + column) = sum;
    }
  }
}

// Merges the state of a row's earlier splits with that of the next. Every
// rounding is explicit, so the bits are the same wherever this is inlined.
class Fold {
 public:
  __device__ Fold(SplitWeight earlier, SplitWeight next) {
    weight_.largest = fmaxf(earlier.largest, next.largest);
    earlier_scale_ = Exp2(earlier.largest - weight_.largest);
    next_scale_ = Exp2(next.largest - weight_.largest);
    weight_.total = (*this)(earlier.total, next.total);
  }

  __device__ SplitWeight weight() const { return weight_; }
  __device__ float operator()(float earlier, float next) const {
    return fmaf(earlier, earlier_scale_, __fmul_rn(next, next_scale_));
  }

 private:
  SplitWeight weight_;
  float earlier_scale_;
  float next_scale_;
};

inline constexpr int kMergeColumns = 4 * kWarpSize;

// One warp merges the splits of kMergeColumns of one row, and writes them.
template <typename T>
__device__ void MergeSplits(const AttentionArguments& arguments, int token,
                            int head, int first_state, int splits,
                            int first_column) {
  constexpr int kBatch = 16;  // Loads in flight; this is latency-bound.
  const int lane = threadIdx.x % kWarpSize;
  const int column = first_column + 4 * lane;
  const bool has_columns = column < arguments.value_dim;
  const auto* const weights =
      reinterpret_cast<const float2*>(arguments.split_weights + first_state);
  const float* const values = arguments.SplitValues(first_state) + column;
  SplitWeight weight = {kLowestLogit, 0};
  float4 sum = {};
#pragma unroll 1
  for (int first = 0; first < splits; first += kBatch) {
    // Bypass L1, since other blocks of this launch may have written the states.
    float2 next = {kLowestLogit, 0};
    if (lane < kBatch && first + lane < splits)
      next = __ldcg(weights + first + lane);
    float4 parts[kBatch] = {};
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (!has_columns || first + i >= splits) continue;
      parts[i] = __ldcg(reinterpret_cast<const float4*>(
          values + (first + i) * arguments.value_dim));
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i % 4 == 0 && first + i >= splits) break;
      const Fold fold(weight, {__shfl_sync(kAllLanes, next.x, i),
                               __shfl_sync(kAllLanes, next.y, i)});
      weight = fold.weight();
      sum = {fold(sum.x, parts[i].x), fold(sum.y, parts[i].y),
             fold(sum.z, parts[i].z), fold(sum.w, parts[i].w)};
    }
  }
  if (!has_columns) return;
  const float factor =
      FinishRow(arguments.params, token, head, weight, column == 0);
  WriteHead<T>(arguments, token, head, factor, [&](auto store) {
    store(column, sum.x, sum.y);
    store(column + 2, sum.z, sum.w);
  });
}

// Merges the splits that the attention kernel does not: those of chunks and of
// latent decodes. The second launch bound frees registers for a batch of loads.
template <typename T>
__global__ void __launch_bounds__(kWarpSize, 1)
    MergeSplitsKernel(const __grid_constant__ AttentionArguments arguments) {
  FollowPreviousKernel();
  const int heads = arguments.params.q_heads;
  const int pieces = DivideUp(arguments.value_dim, kMergeColumns);
  const int tasks = *arguments.merges.size * heads * pieces;
  for (int task = blockIdx.x; task < tasks; task += gridDim.x) {
    const MergeItem item = arguments.merges.items[task / pieces / heads];
    const int head = task / pieces % heads;
    MergeSplits<T>(arguments, item.token, head,
                   item.first_state + head * item.splits, item.splits,
                   task % pieces * kMergeColumns);
  }
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_OUTPUT_CUH_
