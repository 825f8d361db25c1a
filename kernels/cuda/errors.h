#ifndef QUIRE_KERNELS_CUDA_ERRORS_H_
#define QUIRE_KERNELS_CUDA_ERRORS_H_

#include <cuda_runtime_api.h>

#include <string_view>

#include "absl/status/status.h"

namespace quire::kernels::cuda {

// Converts the result of the CUDA runtime function `call`. Running out of
// memory is ResourceExhausted. All else is FailedPrecondition, since most
// errors leave the process without a usable device.
absl::Status Check(cudaError_t result, std::string_view call);

}  // namespace quire::kernels::cuda

// Calls a CUDA runtime function, and returns a Status that names it.
#define QUIRE_CUDA_CALL(function, ...) \
  ::quire::kernels::cuda::Check(function(__VA_ARGS__), #function)

#endif  // QUIRE_KERNELS_CUDA_ERRORS_H_
