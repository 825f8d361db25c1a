#ifndef QUIRE_KERNELS_CPU_MATMUL_MATMUL_H_
#define QUIRE_KERNELS_CPU_MATMUL_MATMUL_H_

#include <cstdint>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/layer_params.h"

namespace quire::kernels {

int64_t MatmulScratchBytes(const OperandLimits& limits, int threads);

void CpuMatmul(const MatmulParams& params, const CpuBackendOptions& options,
               void* scratch, ThreadPool& pool);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_MATMUL_H_
