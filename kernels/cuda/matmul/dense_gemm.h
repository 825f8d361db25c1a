// Quire's own GEMM for few tokens, with the operations that it can fuse. A
// graph can capture it, as it can those of kernels/cuda/operations.h.

#ifndef QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_H_
#define QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_H_

#include <cstdint>

#include "kernels/cuda/launcher.h"
#include "kernels/layer_params.h"

namespace quire::kernels::cuda {

// An RMS norm split across two GEMMs. The first stores its rows undivided, with
// partial sums of their squares. The second divides its own sums by the RMS.
struct DeferredNorm {
  float* squares = nullptr;  // [tokens, parts]; null if there is no such norm.
  int32_t parts = 0;
  int32_t width = 0;
  float epsilon = 0;
};

// Returns the size of `squares` for any norm of up to `width` columns.
int64_t DeferredNormBytes(int32_t width);

// These return whether the functions below support the operands.
bool FitsDenseGemm(const MatmulParams& matmul);
bool FitsDenseGemm(const AddNormParams& norm);
bool FitsDenseGemm(const RopeStoreParams& rope_store);

// Each is one launch of `matmul`, fused with the operation, if any, that
// consumes its output. `in_norm` is the division that `matmul.in` still needs.

void DenseMatmul(const MatmulParams& matmul, const DeferredNorm& in_norm,
                 Launcher& launcher);
void DenseActivation(const MatmulParams& matmul, const DeferredNorm& in_norm,
                     const ActivationParams& activation, Launcher& launcher);
void DenseRopeStore(const MatmulParams& matmul, const DeferredNorm& in_norm,
                    const RopeStoreParams& rope_store, Launcher& launcher);
// Returns the division that `norm.out` still needs.
DeferredNorm DenseAddNorm(const MatmulParams& matmul, const AddNormParams& norm,
                          float* squares, Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_DENSE_GEMM_H_
