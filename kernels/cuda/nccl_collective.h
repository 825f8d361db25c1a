#ifndef QUIRE_KERNELS_CUDA_NCCL_COLLECTIVE_H_
#define QUIRE_KERNELS_CUDA_NCCL_COLLECTIVE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "kernels/cuda/stream.h"
#include "kernels/cuda_module.h"

namespace quire::kernels::cuda {

// Implements CudaModule::Connect(), for the back end that owns `stream`.
absl::StatusOr<std::unique_ptr<Collective>> ConnectNccl(
    Stream& stream, const NcclOptions& options, const Rendezvous& rendezvous);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_NCCL_COLLECTIVE_H_
