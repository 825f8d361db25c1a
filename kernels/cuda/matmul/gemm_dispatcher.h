#ifndef QUIRE_KERNELS_CUDA_MATMUL_GEMM_DISPATCHER_H_
#define QUIRE_KERNELS_CUDA_MATMUL_GEMM_DISPATCHER_H_

#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "kernels/cuda/matmul/blas.h"
#include "kernels/cuda/stream.h"
#include "kernels/layer_params.h"

namespace quire::kernels::cuda {

// Sends each matrix product to Quire's dense GEMM or to cuBLAS, and decides
// which parts of a chain to fuse. `stream` must outlive it.
class GemmDispatcher {
 public:
  static absl::StatusOr<GemmDispatcher> Create(const CudaDevice& device,
                                               Stream& stream);

  // These implement Backend's methods of the same names.
  absl::Status Reserve(const OperandLimits& limits);
  void Matmul(const MatmulParams& params);
  void HeadMatmul(const HeadMatmulParams& params) { blas_.HeadMatmul(params); }
  void MatmulChain(const MatmulChainParams& chain);

 private:
  GemmDispatcher(Blas blas, bool fuses, Launcher& launcher)
      : blas_(std::move(blas)), fuses_(fuses), launcher_(&launcher) {}

  bool UsesDenseGemm(const std::optional<MatmulParams>& matmul) const;

  Blas blas_;
  bool fuses_;  // If false, cuBLAS does every product.
  Launcher* launcher_;
  Buffer squares_;  // For DeferredNorm::squares.
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_GEMM_DISPATCHER_H_
