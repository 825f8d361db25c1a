// The operations of a mixture of experts. Their launches depend on sizes alone,
// so a graph can capture them: only the device knows which experts run, and on
// how many rows.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_EXPERTS_H_
#define QUIRE_KERNELS_CUDA_MATMUL_EXPERTS_H_

#include <cstdint>

#include "kernels/cuda/launcher.h"
#include "kernels/expert_params.h"

namespace quire::kernels::cuda {

void Route(const RouteParams& params, Launcher& launcher);

// The hidden size and the strides of `in` and `out` must be multiples of this,
// and both must be 16-byte aligned. An expert may have any width.
inline constexpr int32_t kExpertHiddenMultiple = 8;

int64_t ExpertsWorkspaceBytes(int32_t tokens, const ExpertLimits& limits);

// Each PackedBatch is one piece, which stacks the experts' rows. The
// workspace need not be initialised, and keeps nothing between calls.
void Experts(const ExpertsParams& params, void* workspace, Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_EXPERTS_H_
