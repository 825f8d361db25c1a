// Backend's operations for a mixture of experts. As with those of operations.h,
// what they launch depends on sizes alone: which experts run, and on how many
// rows, is known only to the device.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_EXPERTS_H_
#define QUIRE_KERNELS_CUDA_MATMUL_EXPERTS_H_

#include <cstdint>

#include "kernels/cuda/launcher.h"
#include "kernels/expert_params.h"

namespace quire::kernels::cuda {

void Route(const RouteParams& params, Launcher& launcher);

// Divides the hidden size, and the strides of `in` and `out`, which start on 16
// bytes. An expert may have any width.
inline constexpr int32_t kExpertHiddenMultiple = 8;

int64_t ExpertsWorkspaceBytes(int32_t tokens, const ExpertLimits& limits);

// Each PackedBatch is one piece, which stacks the experts' rows. The
// workspace need not be initialised, and keeps nothing between calls.
void Experts(const ExpertsParams& params, void* workspace, Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_EXPERTS_H_
