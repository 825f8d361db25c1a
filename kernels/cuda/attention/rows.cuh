// The masks and the online softmax of the rows that a warp holds in registers.
// mma.sync and wgmma have one accumulator layout, so both kernels use this.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_ROWS_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_ROWS_CUH_

#include <cmath>
#include <cstdint>
#include <numbers>

#include "kernels/cuda/attention/output.cuh"
#include "kernels/cuda/attention/task.cuh"
#include "kernels/cuda/attention/variants.cuh"
#include "kernels/cuda/tensor_cores.cuh"

namespace quire::kernels::cuda {

template <typename T, typename Tiling, typename Variant>
class WarpRows {
 public:
  static constexpr int kRowTiles = Tiling::kWarpRows / 16;
  static constexpr int kKeyTiles = Tiling::kWarpKeys / 16;
  static constexpr int kOwnRows = 2 * kRowTiles;  // Rows per lane.
  using Logits = float[kRowTiles][2 * kKeyTiles][4];
  using Weights = uint32_t[kRowTiles][kKeyTiles][4];
  using Sums = float[kRowTiles][2 * Tiling::kSteps][4];

  // These return where the warp's share of the block's tiles starts.
  static __device__ int FirstRow() {
    return Tiling::kSplitsRows ? Warp() * Tiling::kWarpRows : 0;
  }
  static __device__ int FirstKey() {
    return Tiling::kSplitsKeys ? Warp() * Tiling::kWarpKeys : 0;
  }
  static __device__ int FirstPanel() {
    return Tiling::kLatent ? Warp() * (Tiling::kWarpColumns / kPanelColumns)
                           : 0;
  }

  __device__ explicit WarpRows(const AttentionTask& task)
      : task_(task),
        item_(task.item),
        arguments_(task.arguments),
        params_(task.arguments.params) {
#pragma unroll
    for (SplitWeight& weight : weights_) weight = {kLowestLogit, 0};
  }

  __device__ Sums& sums() { return sums_; }

  // Turns a tile's dot products into weights, in place, without touching the
  // sums. Rescale() must follow before this tile's values are added.
  __device__ void ToWeights(int first_key, Logits& logits) {
    Mask(first_key, logits);
    if (!Variant::IsSigmoid(params_)) return OnlineSoftmax(logits);
    const float bias = params_.sigmoid_bias * std::numbers::log2e_v<float>;
    ForEachLogit(logits, [&](int r, int, float& logit) {
      logit = Reciprocal(1 + Exp2(-fmaf(logit, arguments_.scale_log2, bias)));
      rescales_[r] = 1;
    });
  }

  // Rescales the sums so far to the new largest logit.
  __device__ void Rescale() {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
#pragma unroll
      for (int n = 0; n < 2 * Tiling::kSteps; ++n) {
        sums_[r / 2][n][r % 2 * 2] *= rescales_[r];
        sums_[r / 2][n][r % 2 * 2 + 1] *= rescales_[r];
      }
    }
  }

  // Rounds weights to T. Two adjacent accumulator tiles form one left operand.
  static __device__ void Pack(const Logits& logits, Weights& weights) {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
#pragma unroll
      for (int n = 0; n < 2 * kKeyTiles; ++n) {
        const float* pair = &logits[r / 2][n][r % 2 * 2];
        weights[r / 2][n / 2][n % 2 * 2 + r % 2] =
            PackPair<T>(pair[0], pair[1]);
      }
    }
  }

  // After the last tile, call either Store() or StoreToShared().

  // Writes the rows' output, or their states if a merge is to finish them.
  __device__ void Store() {
    if (!task_.Has(FirstRow())) return;
    AddUpTotals();
    if (!Tiling::kDecode && item_.folds()) {
      FoldOwnSplits();
      if (!item_.is_last_split()) return;
    }
    const bool is_leader = Lane() % 4 == 0 && FirstPanel() == 0;
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const int row = OwnRow(r);
      if (!task_.Has(row)) continue;
      if (item_.stores_states()) {
        const int state = task_.FirstState(row) + item_.split;
        if (is_leader) arguments_.split_weights[state] = weights_[r];
        float* const values = arguments_.SplitValues(state);
        ForEachSumPair(r, [&](int column, float low, float high) {
          *reinterpret_cast<float2*>(values + column) = {low, high};
        });
        continue;
      }
      const int token = item_.first_token + task_.TokenOf(row);
      const int head = task_.HeadOf(row);
      const float factor =
          FinishRow(params_, token, head, weights_[r], is_leader);
      WriteHead<T>(arguments_, token, head, factor,
                   [&](auto store) { ForEachSumPair(r, store); });
    }
  }

  // Stores the states for merging with those of warps that had other keys.
  template <typename WarpState>
  __device__ void StoreToShared(WarpState& state) {
    AddUpTotals();
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      if (!task_.Has(OwnRow(r))) continue;
      if (Lane() % 4 == 0) state.weights[OwnRow(r)] = weights_[r];
      float* const values = state.values[OwnRow(r)];
      if constexpr (Tiling::kRawFp8) {
        // Undoes the order that Fp8Products::AddValues() leaves.
#pragma unroll
        for (int n = 0; n < 2 * Tiling::kSteps; n += 2) {
          const float* even = &sums_[0][n][2 * r];
          const float* odd = &sums_[0][n + 1][2 * r];
          reinterpret_cast<float4*>(values + 8 * n)[Lane() % 4] = {
              even[0], odd[0], even[1], odd[1]};
        }
      } else {
        ForEachSumPair(r, [&](int column, float low, float high) {
          *reinterpret_cast<float2*>(values + column) = {low, high};
        });
      }
    }
  }

 private:
  static __device__ int Lane() { return threadIdx.x % kWarpSize; }
  static __device__ int Warp() { return threadIdx.x / kWarpSize; }
  static __device__ int OwnRow(int r) {
    return FirstRow() + 8 * r + Lane() / 4;
  }
  static __device__ int OwnColumn(int tile) {
    return 8 * tile + 2 * (Lane() % 4);
  }

  __device__ int VisibleBegin(int row) const {
    if (params_.window_left == kNoWindow) return item_.key_begin;
    return max(item_.key_begin, task_.PositionOf(row) - params_.window_left);
  }
  __device__ int VisibleEnd(int row) const {
    return params_.causal ? min(item_.key_end, task_.PositionOf(row) + 1)
                          : item_.key_end;
  }

  // Calls `visit(own row, key within the tile, logit)`.
  template <typename Visit>
  static __device__ void ForEachLogit(Logits& logits, Visit visit) {
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
#pragma unroll
      for (int i = 0; i < 4 * kKeyTiles; ++i) {
        visit(r, FirstKey() + OwnColumn(i / 2) + i % 2,
              logits[r / 2][i / 2][r % 2 * 2 + i % 2]);
      }
    }
  }

  // Calls `visit(column, low, high)` with each pair of a row's own sums.
  template <typename Visit>
  __device__ void ForEachSumPair(int r, Visit visit) const {
    const int first = FirstPanel() * kPanelColumns;
#pragma unroll
    for (int n = 0; n < 2 * Tiling::kSteps; ++n) {
      if (first + 8 * n >= arguments_.value_dim) continue;
      const float* pair = &sums_[r / 2][n][r % 2 * 2];
      visit(first + OwnColumn(n), pair[0], pair[1]);
    }
  }

  __device__ void Mask(int first_key, Logits& logits) const {
    Variant::ChangeLogits(arguments_, [&](auto changed) {
      ForEachLogit(logits, [&](int r, int key, float& logit) {
        const int row = OwnRow(r);
        const int token = min(task_.TokenOf(row), item_.q_len - 1);
        logit = changed(LogitPlace{item_.first_token + token, task_.HeadOf(row),
                                   min(first_key + key, item_.key_end - 1),
                                   task_.PositionOf(row) - first_key - key},
                        logit);
      });
    });
    // Most tiles are fully visible to every row, and need no more masking.
    if (first_key >= VisibleBegin(Tiling::kRows - 1) &&
        first_key + Tiling::kKeys <= VisibleEnd(0)) {
      return;
    }
    int begin[kOwnRows];
    int end[kOwnRows];
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      begin[r] = VisibleBegin(OwnRow(r)) - first_key;
      end[r] = VisibleEnd(OwnRow(r)) - first_key;
    }
    ForEachLogit(logits, [&](int r, int key, float& logit) {
      if (key < begin[r] || key >= end[r]) logit = -INFINITY;
    });
  }

  __device__ void OnlineSoftmax(Logits& logits) {
    const float scale = arguments_.scale_log2;
#pragma unroll
    for (int r = 0; r < kOwnRows; ++r) {
      const int m = r / 2;
      const int low = r % 2 * 2;
      SplitWeight& weight = weights_[r];
      float largest = -INFINITY;
#pragma unroll
      for (int n = 0; n < 2 * kKeyTiles; ++n) {
        largest =
            fmaxf(largest, fmaxf(logits[m][n][low], logits[m][n][low + 1]));
      }
      largest = fmaxf(weight.largest, __fmul_rn(LaneMax<4>(largest), scale));
      rescales_[r] = Exp2(weight.largest - largest);
      weight = {largest, weight.total * rescales_[r]};
#pragma unroll
      for (int n = 0; n < 2 * kKeyTiles; ++n) {
        float* pair = &logits[m][n][low];
        pair[0] = Exp2(fmaf(pair[0], scale, -largest));
        pair[1] = Exp2(fmaf(pair[1], scale, -largest));
        weight.total += pair[0] + pair[1];
      }
    }
  }

  __device__ void AddUpTotals() {
#pragma unroll
    for (SplitWeight& weight : weights_)
      weight.total = LaneSum<4>(weight.total);
  }

  // Merges this split into the earlier ones, exactly as MergeSplits() would,
  // and saves the result for the next. A thread reads only its own writes.
  __device__ void FoldOwnSplits() {
    constexpr int kThreads = Tiling::kWarps * kWarpSize;
    constexpr int kVectors = 2 * Tiling::kSteps + 1;  // For each row tile.
    static_assert(kRowTiles * kVectors * kThreads * sizeof(float4) <=
                  kFoldBytes);
    const bool loads = item_.split > 0;
    const bool stores = !item_.is_last_split();
#pragma unroll
    for (int m = 0; m < kRowTiles; ++m) {
      float4* const kept = reinterpret_cast<float4*>(arguments_.folds +
                                                     blockIdx.x * kFoldBytes) +
                           m * kVectors * kThreads + threadIdx.x;
      SplitWeight& top = weights_[2 * m];
      SplitWeight& bottom = weights_[2 * m + 1];
      if (loads) {
        const float4 weights = kept[0];
        const Fold tops({weights.x, weights.y}, top);
        const Fold bottoms({weights.z, weights.w}, bottom);
        top = tops.weight();
        bottom = bottoms.weight();
#pragma unroll
        for (int n = 1; n < kVectors; ++n) {
          // Batch the loads, since all at once would take too many registers.
          if (n % 8 == 1) __syncwarp();
          const float4 earlier = kept[n * kThreads];
          float* const own = sums_[m][n - 1];
          own[0] = tops(earlier.x, own[0]);
          own[1] = tops(earlier.y, own[1]);
          own[2] = bottoms(earlier.z, own[2]);
          own[3] = bottoms(earlier.w, own[3]);
        }
      }
      if (stores) {
        kept[0] = {top.largest, top.total, bottom.largest, bottom.total};
#pragma unroll
        for (int n = 1; n < kVectors; ++n) {
          const float* const own = sums_[m][n - 1];
          kept[n * kThreads] = {own[0], own[1], own[2], own[3]};
        }
      }
    }
  }

  const AttentionTask& task_;
  const WorkItem& item_;
  const AttentionArguments& arguments_;
  const AttentionParams& params_;

  // Until AddUpTotals(), each total covers only this lane's columns.
  SplitWeight weights_[kOwnRows];
  float rescales_[kOwnRows];
  Sums sums_ = {};
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_ROWS_CUH_
