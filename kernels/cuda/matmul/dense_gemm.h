// Quire's own matrix product, for few tokens, and what it can fuse. As with the
// operations of operations.h, a graph can capture it.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_H_
#define QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_H_

#include <cstdint>

#include "kernels/cuda/launcher.h"
#include "kernels/layer_params.h"

namespace quire::kernels::cuda {

// An RMS norm that two products share. The first stores its rows without the
// division, and their sums of squares in parts. The second divides its sums.
struct DeferredNorm {
  float* squares = nullptr;  // [tokens, parts]; null if there is no such norm.
  int32_t parts = 0;
  int32_t width = 0;
  float epsilon = 0;
};

// Enough for the squares of any norm of up to `width` columns.
int64_t DeferredNormBytes(int32_t width);

// Whether the functions below take these operands.
bool SuitsDenseProduct(const MatmulParams& matmul);
bool SuitsDenseProduct(const AddNormParams& norm);
bool SuitsDenseProduct(const RopeStoreParams& rope_store);

// Each is one launch, of `matmul` and then the operation that takes its output,
// which is not stored. `in_norm` is what `matmul.in` still lacks.

void DenseMatmul(const MatmulParams& matmul, const DeferredNorm& in_norm,
                 Launcher& launcher);
void DenseActivation(const MatmulParams& matmul, const DeferredNorm& in_norm,
                     const ActivationParams& activation, Launcher& launcher);
void DenseRopeStore(const MatmulParams& matmul, const DeferredNorm& in_norm,
                    const RopeStoreParams& rope_store, Launcher& launcher);
// Returns what `norm.out` still lacks.
DeferredNorm DenseAddNorm(const MatmulParams& matmul, const AddNormParams& norm,
                          float* squares, Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_H_
