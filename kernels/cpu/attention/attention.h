#ifndef QUIRE_KERNELS_CPU_ATTENTION_ATTENTION_H_
#define QUIRE_KERNELS_CPU_ATTENTION_ATTENTION_H_

#include <cstdint>
#include <vector>

#include "kernels/attention_params.h"
#include "kernels/cpu/attention/pass_prefetcher.h"
#include "kernels/cpu/attention/plan.h"
#include "kernels/cpu/attention/rope_table.h"
#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/thread_pool.h"

namespace quire::kernels {

int64_t AttentionScratchBytes(int threads);

// What calls keep between them so as not to allocate. No result depends on it.
struct AttentionWorkspace {
  Buffer scratch;  // Of AttentionScratchBytes().
  // By `AttentionParams::plan`, since layers of several kinds take turns.
  std::vector<AttentionPlanner> planners;
  std::vector<PassFetcher> fetchers;  // One a thread.
  RopeTable rope;
};

// It leaves `new_k` and `new_v` to the caller.
void CpuAttention(const AttentionParams& params,
                  const CpuBackendOptions& options,
                  AttentionWorkspace& workspace, ThreadPool& pool);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_ATTENTION_H_
