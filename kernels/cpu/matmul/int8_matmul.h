#ifndef QUIRE_KERNELS_CPU_MATMUL_INT8_MATMUL_H_
#define QUIRE_KERNELS_CPU_MATMUL_INT8_MATMUL_H_

#include <cstdint>

#include "kernels/cpu/cpu_backend.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/layer_params.h"

namespace quire::kernels {

int64_t Int8MatmulScratchBytes(const OperandLimits& limits);

// Multiplies by weights from PackInt8Weights(). Each input row is quantised
// independently. A group's sum is an exact integer, and groups are added in
// order, so every target gives the same bits.
void Int8Matmul(const MatmulParams& params, const CpuBackendOptions& options,
                void* scratch, ThreadPool& pool);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_MATMUL_INT8_MATMUL_H_
