#ifndef QUIRE_KERNELS_CUDA_MATMUL_BLAS_H_
#define QUIRE_KERNELS_CUDA_MATMUL_BLAS_H_

#include <cublas_v2.h>

#include "absl/status/statusor.h"
#include "kernels/cuda/handle.h"
#include "kernels/cuda/stream.h"
#include "kernels/layer_params.h"

namespace quire::kernels::cuda {

// Matrix products by cuBLAS, with every sum in fp32. `stream` must outlive it.
class Blas {
 public:
  static absl::StatusOr<Blas> Create(const CudaDevice& device, Stream& stream);

  // These implement Backend's methods of the same names.
  absl::Status Reserve(const OperandLimits& limits);
  void Matmul(const MatmulParams& params);
  void HeadMatmul(const HeadMatmulParams& params);

 private:
  explicit Blas(Stream& stream) : stream_(&stream) {}

  Stream* stream_;
  Buffer workspace_;
  Buffer sums_;  // Holds a product in fp32 until its bias is added.
  Handle<cublasHandle_t, cublasDestroy> handle_;
};

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_MATMUL_BLAS_H_
