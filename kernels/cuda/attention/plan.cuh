// The most that planning can put in a workspace.

#ifndef QUIRE_KERNELS_CUDA_ATTENTION_PLAN_CUH_
#define QUIRE_KERNELS_CUDA_ATTENTION_PLAN_CUH_

#include <cstdint>

#include "kernels/cuda/attention/attention.h"

namespace quire::kernels::cuda {

// The items of each list, counted for a single kv-head, which has the most
// rows.
int64_t DecodeCapacity(const AttentionLimits& limits);
int64_t PrefillCapacity(const AttentionLimits& limits);

// Enough states for every sequence to decode, and for one chunk besides. More
// chunks use what decodes leave, or else do without.
int64_t StateCapacity(const AttentionLimits& limits);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_ATTENTION_PLAN_CUH_
