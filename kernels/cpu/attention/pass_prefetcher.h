#ifndef QUIRE_KERNELS_CPU_ATTENTION_PASS_PREFETCHER_H_
#define QUIRE_KERNELS_CPU_ATTENTION_PASS_PREFETCHER_H_

#include "kernels/cpu/attention/plan.h"
#include "kernels/cpu/attention/split_prefetcher.h"

namespace quire::kernels {

// Points one thread's SplitPrefetcher at the passes that the thread is likely
// to run next, in this task and the following ones. It affects only speed.
class alignas(64) PassPrefetcher {
 public:
  // Starts an attention call. The arguments must stay valid until it ends.
  void BeginCall(const AttentionParams& params, const AttentionPlan& plan);
  void BeginTask(int index);
  void BeginPass(const AttentionPass& pass);
  // Starts on a further pass if the current one is fully prefetched. A task's
  // shared splits leave memory idle, which is time to run ahead.
  void AdvanceIfIdle() {
    if (runs_ahead_ && lines_.finished()) PrefetchNextPass();
  }

  SplitPrefetcher& lines() { return lines_; }

 private:
  void PrefetchNextPass();

  const AttentionParams* params_ = nullptr;
  const AttentionPlan* plan_ = nullptr;
  int running_task_ = -1;
  int direction_ = 1;  // The thread's way through the tasks: 1 or -1.
  bool runs_ahead_ = false;
  // The first pass whose prefetching has not started, and its task.
  int task_ = 0;
  int pass_ = 0;
  int passes_ahead_ = 0;  // Passes prefetched but not yet begun.
  SplitPrefetcher lines_;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_PASS_PREFETCHER_H_
