#ifndef QUIRE_KERNELS_CUDA_CUDA_BACKEND_H_
#define QUIRE_KERNELS_CUDA_CUDA_BACKEND_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/cuda/stream.h"
#include "kernels/cuda_module.h"

namespace quire::kernels::cuda {

// Implements CudaModule::MakeBackend().
absl::StatusOr<std::unique_ptr<Backend>> MakeCudaBackend(
    const CudaOptions& options);

// `backend` must come from MakeCudaBackend().
Stream& StreamOf(Backend& backend);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_CUDA_BACKEND_H_
