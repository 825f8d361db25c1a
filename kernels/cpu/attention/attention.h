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

// Memory that attention reuses to avoid allocating. No result depends on it.
struct AttentionWorkspace {
  Buffer scratch;  // AttentionScratchBytes() long.
  // Indexed by `AttentionParams::plan`, since kinds of layers alternate.
  std::vector<AttentionPlanner> planners;
  std::vector<PassPrefetcher> prefetchers;  // One per thread.
  RopeTable rope;
};

// The caller must already have stored `new_k` and `new_v`.
void CpuAttention(const AttentionParams& params,
                  const CpuBackendOptions& options,
                  AttentionWorkspace& workspace, ThreadPool& pool);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_ATTENTION_ATTENTION_H_
