// Upper bounds on what planning puts in a workspace.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_PLAN_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_PLAN_CUH_

#include <cstdint>

#include "kernels/cuda/attention/attention.h"

namespace quire::kernels::cuda {

// These return the most items in each list. They assume a single kv-head, which
// gives the most rows per kv-head.
int64_t DecodeCapacity(const AttentionLimits& limits);
int64_t PrefillCapacity(const AttentionLimits& limits);

// Returns enough states for every sequence to decode, plus one chunk. Further
// chunks use what the decodes leave, or else run their splits in one block.
int64_t StateCapacity(const AttentionLimits& limits);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_PLAN_CUH_
