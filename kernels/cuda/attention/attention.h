// Paged attention on tensor cores, for caches in KvOrder::kStrided.
//
// Planning turns a batch into work lists in device memory, which persistent
// grids of a fixed size consume, so a captured graph serves any lengths. A
// sequence with one query token (a decode) is cut into splits of keys. One with
// more (a chunk) is cut into tiles of query rows, and also into splits if the
// tiles cannot fill the device. The cuts depend on that sequence alone.
//
// Operands are accessed 16 bytes at a time, and must obey attention_rules().

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_ATTENTION_H_
#define QUIRE_KERNELS_CUDA_ATTENTION_ATTENTION_H_

#include <cstdint>

#include "kernels/attention_params.h"
#include "kernels/cuda/launcher.h"

namespace quire::kernels::cuda {

// The largest call that a workspace must serve.
struct AttentionLimits {
  int32_t tokens = 0;
  int32_t seqs = 0;
  int32_t kv_len = 0;
  int32_t q_heads = 0;
  KvShape kv;
  int32_t multiprocessors = 0;
};

struct AttentionWorkspace {
  AttentionLimits limits;
  void* plan = nullptr;    // AttentionPlanBytes; one for each plan in use.
  void* states = nullptr;  // AttentionStateBytes; all plans can share it.
};

int64_t AttentionPlanBytes(const AttentionLimits& limits);
int64_t AttentionStateBytes(const AttentionLimits& limits);

// The plan serves every call with the same lengths, heads and window.
void PlanAttention(const AttentionParams& params,
                   const AttentionWorkspace& workspace, Launcher& launcher);

void Attention(const AttentionParams& params,
               const AttentionWorkspace& workspace, Launcher& launcher);

void AppendKv(const AppendKvParams& params, Launcher& launcher);

void MergeStates(const MergeStatesParams& params, DType activation,
                 Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_ATTENTION_H_
