#include "kernels/cpu/attention/attention.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "kernels/cpu/attention/scratch.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/attention.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "kernels/cpu/attention/logits-inl.h"
#include "kernels/cpu/attention/products-inl.h"
#include "kernels/cpu/simd_dispatch.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace quire::kernels::HWY_NAMESPACE {
namespace {

// What the tasks of one call share.
struct Call {
  const AttentionParams& params;
  const AttentionPlan& plan;
  const RopeTable& rope;
  DType rounding;
  int key_width;
  int value_width;
  Products products;
  bool has_variants;
  float score_unit;
  float log2_scale;  // A weight is 2^((score - largest) * log2_scale).
  SavedStates saved;
};

// Makes `state` cover no keys, so that merging it has no effect.
HWY_INLINE void Clear(int width, SoftmaxState& state) {
  state.largest = kLowestLogit;
  hn::Store(hn::Zero(kF32), kF32, state.totals);
  std::fill_n(state.values, width, 0.0F);
}

// Merges `later(r)` into `states[r]` for each row of a query tile. The rows'
// rescaling factors are packed into lanes, to share one vector exponential.
template <typename Later>
HWY_INLINE void Merge(const Call& call, int rows, Later later,
                      SoftmaxState* states) {
  alignas(64) float scales[kKvTile] = {};
  static_assert(2 * kQueryTileRows <= kKvTile);
  for (int r = 0; r < rows; ++r) {
    const float largest = std::max(states[r].largest, later(r).largest);
    scales[2 * r] = states[r].largest - largest;
    scales[2 * r + 1] = later(r).largest - largest;
    states[r].largest = largest;
  }
  for (int i = 0; i < kKvTile; i += kLanes) {
    Floats x[] = {
        hn::Mul(hn::Load(kF32, scales + i), hn::Set(kF32, call.log2_scale))};
    Exp2NonPositive(kF32, x);
    hn::Store(x[0], kF32, scales + i);
  }
  const int width = call.value_width;
  for (int r = 0; r < rows; ++r) {
    const Floats scale = hn::Set(kF32, scales[2 * r]);
    const Floats later_scale = hn::Set(kF32, scales[2 * r + 1]);
    const auto add = [&](const float* from, float* to) HWY_ATTR {
      const Floats kept = hn::Mul(hn::Load(kF32, to), scale);
      hn::Store(hn::MulAdd(hn::Load(kF32, from), later_scale, kept), kF32, to);
    };
    const SoftmaxState& from = later(r);
    add(from.totals, states[r].totals);
    for (int d = 0; d < width; d += kLanes) {
      add(from.values + d, states[r].values + d);
    }
  }
}

float* OutputOf(const AttentionParams& params, const Query& query) {
  return params.out.Row(query.token) +
         query.head * params.cache.shape.value_dim();
}

// Adds the sink and normalises. `state` must cover all of the query's keys.
void WriteOutput(const Call& call, const Query& query,
                 const SoftmaxState& state) {
  const AttentionParams& params = call.params;
  float total = SumLanes(hn::Load(kF32, state.totals));
  float largest = total == 0 ? kLowestLogit : state.largest * call.score_unit;
  float kept = 1;
  if (params.sinks != nullptr) {
    const float sink = params.sinks[query.head];
    const float of_keys = std::exchange(largest, std::max(largest, sink));
    kept = std::exp(of_keys - largest);
    total = total * kept + std::exp(sink - largest);
  }
  if (!params.lse.empty()) {
    params.lse.Row(query.token)[query.head] = largest + std::log(total);
  }
  float factor = UnitOf(params.cache, params.cache.v_scale);
  if (!params.sigmoid) factor *= total == 0 ? 0 : kept / total;

  const int size = params.cache.shape.value_dim();
  float* out = OutputOf(params, query);
  for (int d = 0; d < size; d += kLanes) {
    StoreUpTo(hn::Mul(hn::Load(kF32, state.values + d), hn::Set(kF32, factor)),
              out + d, size - d);
  }
}

void PrefetchFloats(const float* first, int count) {
  constexpr int kPerLine = SplitPrefetcher::kLine / sizeof(float);
  for (int i = 0; i < count; i += kPerLine) PrefetchLine(first + i);
}

// The kernel: runs one task on one thread.
class TaskRunner {
 public:
  TaskRunner(const Call& call, const AttentionTask& task,
             PassPrefetcher& prefetcher, AttentionScratch& scratch)
      : call_(call),
        params_(call.params),
        task_(task),
        prefetcher_(prefetcher),
        scratch_(scratch) {}

  void Run() {
    const bool whole = task_.first_state == AttentionTask::kWhole;
    int64_t next_saved = task_.first_state;
    LoadQueries(whole);
    const SoftmaxState* latest = scratch_.latest;
    for (const AttentionPass& pass : call_.plan.PassesOf(task_)) {
      prefetcher_.BeginPass(pass);
      LoadTiles(pass);
      const int end = pass.first_row + pass.rows;
      for (int row = pass.first_row; row < end; row += kQueryTileRows) {
        const int rows = std::min(kQueryTileRows, end - row);
        AttendSplit(pass.split(), tiles_, row, rows);
        if (whole) {
          Merge(
              call_, rows, [&](int r) -> auto& { return latest[r]; },
              scratch_.merged + row);
        } else {
          for (int r = 0; r < rows; ++r) {
            call_.saved.Put(next_saved++, latest[r]);
          }
        }
      }
    }
    if (!whole) return;
    for (int row = 0; row < task_.rows; ++row) {
      WriteOutput(call_, scratch_.queries[row], scratch_.merged[row]);
    }
  }

 private:
  // Rounds `keys` out to whole tiles, relative to the start of their split.
  static KeyRange TilesOf(int split, KeyRange keys) {
    return {RoundDown(keys.begin, kKvTile) - split * kKvSplit,
            RoundUp(keys.end, kKvTile) - split * kKvSplit};
  }

  void FindAngles(const int32_t* offsets, int seq, int64_t position) {
    if (offsets != nullptr) position += offsets[seq];
    call_.rope.AnglesAt(position, angles_);
  }

  void LoadQueries(bool whole) {
    const KvShape& shape = params_.cache.shape;
    const auto source_of = [&](const Query& query) {
      return params_.q.Row(query.token) + query.head * shape.head_dim;
    };
    // Prefetch first: the rows lie far apart, often in another core's cache.
    for (int row = 0; row < task_.rows; ++row) {
      scratch_.queries[row] = call_.plan.QueryOf(task_, row);
      PrefetchFloats(source_of(scratch_.queries[row]), shape.head_dim);
    }
    float rotated[kMaxKeyDim];
    for (int row = 0; row < task_.rows; ++row) {
      const Query& query = scratch_.queries[row];
      const float* q = source_of(query);
      if (params_.rope.enabled()) {
        if (row == 0 || query.token != scratch_.queries[row - 1].token) {
          FindAngles(params_.rope.q_offsets, query.seq, query.position);
        }
        std::copy_n(q, shape.head_dim, rotated);
        call_.rope.Rotate(angles_, rotated);
        q = rotated;
      }
      call_.products.store_query(q, shape.head_dim, call_.rounding, row,
                                 scratch_);
      if (!whole) continue;
      Clear(call_.value_width, scratch_.merged[row]);
      PrefetchFloats(OutputOf(params_, query), shape.value_dim());
    }
  }

  // Loads the pass's tiles, except those it shares with the previous pass.
  void LoadTiles(const AttentionPass& pass) {
    // With wider vectors, a copy needs more rows to pay for itself.
    constexpr int kMaxRowsInPlace = kLanes == 16 ? 64 : 24;
    KeyRange keys = pass.keys;
    if (&pass != &call_.plan.passes[task_.first_pass]) {
      keys.begin = std::max(keys.begin, RoundDown(pass.first_new_key, kKvTile));
    }
    if (keys.empty()) return;
    LoadSplit(params_.cache, SplitOf(params_.batch, task_, pass.seq, keys),
              /*reused=*/pass.rows > kMaxRowsInPlace, prefetcher_.lines(),
              scratch_.copies, tiles_);
    if (params_.rope.enabled()) {
      FindAngles(params_.rope.k_offsets, pass.seq,
                 int64_t{pass.split()} * kKvSplit);
      call_.products.rotate_keys(call_.rope, angles_,
                                 TilesOf(pass.split(), keys), call_.key_width,
                                 tiles_, scratch_);
    }
  }

  // Computes `scratch_.latest` for `rows` queries over one split.
  void AttendSplit(int split, const SplitTiles& tiles, int first_row,
                   int rows) {
    const Query* queries = scratch_.queries + first_row;
    SoftmaxState* states = scratch_.latest;
    KeyRange seen = queries[0].visible;
    for (int r = 1; r < rows; ++r) {
      seen = {std::min(seen.begin, queries[r].visible.begin),
              std::max(seen.end, queries[r].visible.end)};
    }
    seen = WithinSplit(split, seen);
    if (seen.empty()) {
      for (int r = 0; r < rows; ++r) Clear(call_.value_width, states[r]);
      return;
    }
    const KeyRange keys = TilesOf(split, seen);
    const int origin = split * kKvSplit;
    const Products& products = call_.products;
    SplitPrefetcher& lines = prefetcher_.lines();
    prefetcher_.AdvanceIfIdle();
    products.dot_keys(first_row, rows, tiles, keys, call_.key_width, lines,
                      scratch_);
    for (int r = 0; r < rows; ++r) {
      float* scores = scratch_.logits + r * kLogitStride;
      if (call_.has_variants) {
        ApplyVariants(params_, queries[r], origin, keys, scores);
      }
      MaskInvisible(queries[r], origin, keys, scores);
      states[r].largest = LargestScore(keys, scores);
    }
    products.make_weights(rows, keys, call_.log2_scale, call_.rounding, lines,
                          scratch_);
    prefetcher_.AdvanceIfIdle();
    products.sum_values(rows, tiles, keys, call_.value_width, lines, scratch_);
  }

  const Call& call_;
  const AttentionParams& params_;
  const AttentionTask& task_;
  PassPrefetcher& prefetcher_;
  AttentionScratch& scratch_;
  SplitTiles tiles_;
  RopeTable::Angles angles_;
};

// Merges the states that a task's pieces saved, in the uncut task's order.
void MergePieces(const Call& call, const AttentionTask& task,
                 AttentionScratch& scratch) {
  SoftmaxState* merged = scratch.merged;
  for (int row = 0; row < task.rows; ++row) {
    Clear(call.value_width, merged[row]);
  }
  int64_t index = task.first_state;
  for (const AttentionPass& pass : call.plan.PassesOf(task)) {
    for (int row = 0; row < pass.rows; row += kQueryTileRows) {
      const int rows = std::min(kQueryTileRows, pass.rows - row);
      Merge(
          call, rows, [&](int r) -> auto& { return call.saved.Get(index + r); },
          merged + pass.first_row + row);
      index += rows;
    }
  }
  for (int row = 0; row < task.rows; ++row) {
    WriteOutput(call, call.plan.QueryOf(task, row), merged[row]);
  }
}

void Attend(const AttentionParams& params, const CpuBackendOptions& options,
            AttentionWorkspace& workspace, ThreadPool& pool) {
  const KvShape& shape = params.cache.shape;
  auto* per_thread = DataOf<AttentionScratch>(workspace.scratch);
  const int value_width = TileHeadDim(shape.value_dim());
  const SavedStates saved(per_thread + pool.threads(), value_width);
  const AttentionPlan& plan = workspace.planners[params.plan].Plan(
      params, pool.threads(), saved.capacity());
  const Call call{
      .params = params,
      .plan = plan,
      .rope = workspace.rope,
      .rounding = options.product_dtype,
      .key_width = TileHeadDim(shape.head_dim),
      .value_width = value_width,
      .products = ChooseProducts(params, options.target, options.product_dtype),
      .has_variants = GeneralVariant::IsNeeded(params),
      .score_unit = ScoreUnit(params),
      // Never zero, since a masked key's -inf * 0 would be NaN.
      .log2_scale = std::max(ScoreUnit(params) * std::numbers::log2e_v<float>,
                             std::numeric_limits<float>::min()),
      .saved = saved};
  if (params.rope.enabled()) workspace.rope.Prepare(params.rope, shape);
  for (PassPrefetcher& prefetcher : workspace.prefetchers) {
    prefetcher.BeginCall(params, plan);
  }

  pool.ForEach(plan.tasks.size(), [&](int index, int thread) {
    PassPrefetcher& prefetcher = workspace.prefetchers[thread];
    prefetcher.BeginTask(index);
    TaskRunner(call, plan.tasks[index], prefetcher, per_thread[thread]).Run();
  });
  pool.ForEach(plan.merges.size(), [&](int index, int thread) {
    MergePieces(call, plan.merges[index], per_thread[thread]);
  });
}

}  // namespace
}  // namespace quire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace quire::kernels {

int64_t AttentionScratchBytes(int threads) {
  return threads * sizeof(AttentionScratch) + kSavedStateBytes;
}

void CpuAttention(const AttentionParams& params,
                  const CpuBackendOptions& options,
                  AttentionWorkspace& workspace, ThreadPool& pool) {
  workspace.prefetchers.resize(pool.threads());
  if (params.plan >= std::ssize(workspace.planners)) {
    workspace.planners.resize(params.plan + 1);
  }
  const auto attend = QUIRE_SIMD_FUNCTION(options.target, Attend);
  attend(params, options, workspace, pool);
}

}  // namespace quire::kernels
#endif  // HWY_ONCE
