#include "kernels/cuda/matmul/blas.h"

#include "common/status.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/operations.h"

namespace quire::kernels::cuda {
namespace {

absl::Status CheckBlas(cublasStatus_t result, std::string_view call) {
  if (result == CUBLAS_STATUS_SUCCESS) return absl::OkStatus();
  const ErrorMaker error = result == CUBLAS_STATUS_ALLOC_FAILED
                               ? ResourceExhausted
                               : FailedPrecondition;
  return error("{}: {}", call, cublasGetStatusString(result));
}

cudaDataType BlasType(DType dtype) {
  if (dtype == DType::kF32) return CUDA_R_32F;
  return dtype == DType::kF16 ? CUDA_R_16F : CUDA_R_16BF;
}

}  // namespace

absl::StatusOr<Blas> Blas::Create(const CudaDevice& device, Stream& stream) {
  Blas blas(stream);
  // NVIDIA advises these sizes. Without one, cuBLAS allocates inside graphs.
  const int64_t bytes = (device.architecture >= 90 ? 32 : 4) << 20;
  QUIRE_ASSIGN_OR_RETURN(blas.workspace_, AllocateOnDevice(bytes));

  cublasHandle_t handle = nullptr;
  QUIRE_RETURN_IF_ERROR(CheckBlas(cublasCreate(&handle), "cublasCreate"));
  blas.handle_.reset(handle);
  // Setting the stream resets the workspace, so it must come first.
  QUIRE_RETURN_IF_ERROR(
      CheckBlas(cublasSetStream(handle, stream.get()), "cublasSetStream"));
  QUIRE_RETURN_IF_ERROR(
      CheckBlas(cublasSetWorkspace(handle, blas.workspace_.get(), bytes),
                "cublasSetWorkspace"));
  QUIRE_RETURN_IF_ERROR(
      CheckBlas(cublasSetMathMode(
                    handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                "cublasSetMathMode"));
  return blas;
}

absl::Status Blas::Reserve(const OperandLimits& limits) {
  sums_ = {};
  QUIRE_ASSIGN_OR_RETURN(
      sums_, AllocateOnDevice(int64_t{limits.tokens} * limits.biased_outputs *
                              sizeof(float)));
  return absl::OkStatus();
}

// cuBLAS is column-major, so it sees each matrix as its transpose, and computes
// transpose(out) = weights * transpose(in).
//
// A separate kernel adds the bias: cuBLAS takes one only in the output's type,
// and may round the product to that type first.
void Blas::Matmul(const MatmulParams& params) {
  const PackedMatrix& weights = *params.weights;
  const MatrixView& in = params.in;
  if (in.rows == 0 || weights.rows == 0) return;
  const MatrixView out =
      params.bias != nullptr && params.out.dtype != DType::kF32
          ? MatrixView{sums_.get(), DType::kF32, in.rows, weights.rows,
                       weights.rows}
          : params.out;
  const float alpha = 1;
  const float beta = 0;
  stream_->NoteError(CheckBlas(
      cublasGemmEx(handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, weights.rows,
                   in.rows, weights.cols, &alpha, weights.data.get(),
                   BlasType(weights.dtype), PackedStride(weights.cols), in.data,
                   BlasType(in.dtype), in.stride, &beta, out.data,
                   BlasType(out.dtype), out.stride, CUBLAS_COMPUTE_32F,
                   CUBLAS_GEMM_DEFAULT),
      "cublasGemmEx"));
  if (params.bias != nullptr) {
    AddBias({out, params.bias, params.out}, stream_->launcher());
  }
}

// One strided batched GEMM. The heads' operands interleave, but never overlap.
void Blas::HeadMatmul(const HeadMatmulParams& params) {
  const auto& [pieces, heads, outputs, inputs] = *params.weights;
  const PackedMatrix& weights = pieces.front();
  const MatrixView& in = params.in;
  const MatrixView& out = params.out;
  if (in.rows == 0) return;
  const int64_t stride = PackedStride(inputs);
  const float alpha = 1;
  const float beta = 0;
  stream_->NoteError(CheckBlas(
      cublasGemmStridedBatchedEx(
          handle_.get(), CUBLAS_OP_T, CUBLAS_OP_N, outputs, in.rows, inputs,
          &alpha, weights.data.get(), BlasType(weights.dtype), stride,
          outputs * stride, in.data, BlasType(in.dtype), in.stride,
          in.cols / heads, &beta, out.data, BlasType(out.dtype), out.stride,
          out.cols / heads, heads, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
      "cublasGemmStridedBatchedEx"));
}

}  // namespace quire::kernels::cuda
