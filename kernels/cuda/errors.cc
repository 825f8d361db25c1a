#include "kernels/cuda/errors.h"

#include "common/status.h"

namespace quire::kernels::cuda {

absl::Status Check(cudaError_t result, std::string_view call) {
  if (result == cudaSuccess) return absl::OkStatus();
  // Clear the error, or a library such as cuBLAS would mistake it for its own.
  cudaGetLastError();
  const ErrorMaker error = result == cudaErrorMemoryAllocation
                               ? ResourceExhausted
                               : FailedPrecondition;
  return error("{}: {} ({})", call, cudaGetErrorString(result),
               cudaGetErrorName(result));
}

}  // namespace quire::kernels::cuda
