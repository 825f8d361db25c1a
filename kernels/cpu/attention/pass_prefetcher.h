#ifndef QUIRE_KERNELS_CPU_ATTENTION_PASS_PREFETCHER_H_
#define QUIRE_KERNELS_CPU_ATTENTION_PASS_PREFETCHER_H_

#include "kernels/cpu/attention/plan.h"
#include "kernels/cpu/attention/split_prefetcher.h"

namespace quire::kernels {

// Keeps one thread's SplitFetcher on the passes that the thread is likely to
// run next, within its task and beyond. Only speed depends on it.
class alignas(64) PassFetcher {
 public:
  // Forgets the call before. The arguments must last through this one.
  void BeginCall(const AttentionParams& params, const AttentionPlan& plan);
  void BeginTask(int index);
  void BeginPass(const AttentionPass& pass);
  // Moves on, if all that was asked for has come. The shared splits of a task
  // leave memory with time for the splits that follow them.
  void KeepBusy() {
    if (runs_far_ && lines_.finished()) RunFurther();
  }

  SplitFetcher& lines() { return lines_; }

 private:
  void RunFurther();

  const AttentionParams* params_ = nullptr;
  const AttentionPlan* plan_ = nullptr;
  int running_task_ = -1;
  int direction_ = 1;  // In which the thread goes through the tasks.
  bool runs_far_ = false;
  // The first pass that nothing was asked for, and its task.
  int task_ = 0;
  int pass_ = 0;
  int passes_ahead_ = 0;  // Asked for, and not yet begun.
  SplitFetcher lines_;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_PASS_PREFETCHER_H_
