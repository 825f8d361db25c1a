#ifndef QUIRE_KERNELS_CUDA_MATMUL_GEMM_DISPATCHER_H_
#define QUIRE_KERNELS_CUDA_MATMUL_GEMM_DISPATCHER_H_

#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/cuda/matmul/blas.h"
#include "kernels/cuda/stream.h"
#include "kernels/layer_params.h"

namespace quire::kernels::cuda {

// Gives each matrix product to Quire's own kernel or to cuBLAS, and decides
// what of a chain is fused. `stream` must outlive it.
class Products {
 public:
  static absl::StatusOr<Products> Create(const CudaDevice& device,
                                         Stream& stream);

  // As Backend's.
  absl::Status Reserve(const OperandLimits& limits);
  void Matmul(const MatmulParams& params);
  void HeadMatmul(const HeadMatmulParams& params) { blas_.HeadMatmul(params); }
  void MatmulChain(const MatmulChainParams& chain);

 private:
  Products(Blas blas, bool fuses, Launcher& launcher)
      : blas_(std::move(blas)), fuses_(fuses), launcher_(&launcher) {}

  bool IsOwn(const std::optional<MatmulParams>& matmul) const;

  Blas blas_;
  bool fuses_;  // If not, cuBLAS does every product.
  Launcher* launcher_;
  Buffer squares_;  // Of a deferred norm.
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_GEMM_DISPATCHER_H_
