#include "kernels/cpu/attention/pass_prefetcher.h"

namespace quire::kernels {
namespace {

constexpr int kMaxPassesAhead = 32;
// A pass of this many rows takes longer than prefetching the next one does.
constexpr int kLongPassRows = 4 * kQueryTileRows;

}  // namespace

void PassPrefetcher::BeginCall(const AttentionParams& params,
                               const AttentionPlan& plan) {
  params_ = &params;
  plan_ = &plan;
  running_task_ = -1;
  lines_.Stop();
}

void PassPrefetcher::BeginTask(int index) {
  const bool first = running_task_ < 0;
  if (first || index != running_task_ + direction_) {
    // A thread runs its own tasks upwards, and then steals others' downwards.
    direction_ = first ? 1 : -1;
    passes_ahead_ = 0;
  }
  running_task_ = index;
  const AttentionTask& task = plan_->tasks[index];
  runs_ahead_ = plan_->JoinsSequences(task);
  if (passes_ahead_ == 0) {
    task_ = index;
    pass_ = task.first_pass;
  }
}

void PassPrefetcher::BeginPass(const AttentionPass& pass) {
  if (passes_ahead_ > 0) {
    --passes_ahead_;
  } else {
    ++pass_;  // It is too late to prefetch this pass.
  }
  if (passes_ahead_ == 0) PrefetchNextPass();
  lines_.SetThrottled(pass.rows >= kLongPassRows || passes_ahead_ > 1);
}

void PassPrefetcher::PrefetchNextPass() {
  const std::vector<AttentionTask>& tasks = plan_->tasks;
  if (passes_ahead_ >= kMaxPassesAhead) return;
  if (pass_ == tasks[task_].end_pass) {
    const int next = task_ + direction_;
    if (next < 0 || next == std::ssize(tasks) ||
        tasks[next].first_pass == tasks[next].end_pass) {
      return;
    }
    task_ = next;
    pass_ = tasks[next].first_pass;
  }
  const AttentionPass& pass = plan_->passes[pass_++];
  lines_.Start(params_->cache, SplitOf(params_->batch, tasks[task_], pass.seq,
                                       {pass.first_new_key, pass.keys.end}));
  if (++passes_ahead_ > 1) lines_.SetThrottled(true);
}

}  // namespace quire::kernels
