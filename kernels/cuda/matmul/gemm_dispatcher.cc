#include "kernels/cuda/matmul/gemm_dispatcher.h"

#include "common/status.h"
#include "kernels/cuda/matmul/dense_gemm.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/operations.h"
#include "kernels/cuda/switches.h"

namespace quire::kernels::cuda {

absl::StatusOr<GemmDispatcher> GemmDispatcher::Create(const CudaDevice& device,
                                                      Stream& stream) {
  QUIRE_ASSIGN_OR_RETURN(const bool fuses,
                         SwitchIsOn("QUIRE_CUDA_FUSED_PRODUCT"));
  QUIRE_ASSIGN_OR_RETURN(Blas blas, Blas::Create(device, stream));
  return GemmDispatcher(std::move(blas), fuses, stream.launcher());
}

absl::Status GemmDispatcher::Reserve(const OperandLimits& limits) {
  QUIRE_ASSIGN_OR_RETURN(
      squares_, AllocateOnDevice(DeferredNormBytes(limits.matmul_inputs)));
  return blas_.Reserve(limits);
}

void GemmDispatcher::Matmul(const MatmulParams& params) {
  if (UsesDenseGemm(params)) {
    DenseMatmul(params, {}, *launcher_);
  } else {
    blas_.Matmul(params);
  }
}

void GemmDispatcher::MatmulChain(const MatmulChainParams& chain) {
  const auto& [delta, norm, matmul, activation, rope_store] = chain;
  Launcher& launcher = *launcher_;
  DeferredNorm deferred;
  if (UsesDenseGemm(delta) && FitsDenseGemm(norm) && UsesDenseGemm(matmul)) {
    deferred = DenseAddNorm(*delta, norm, DataOf<float>(squares_), launcher);
  } else {
    if (delta) Matmul(*delta);
    AddNorm(norm, launcher);
  }

  if (!matmul) return;
  if (!UsesDenseGemm(matmul)) {
    blas_.Matmul(*matmul);
  } else if (activation) {
    return DenseActivation(*matmul, deferred, *activation, launcher);
  } else if (rope_store && FitsDenseGemm(*rope_store)) {
    return DenseRopeStore(*matmul, deferred, *rope_store, launcher);
  } else {
    DenseMatmul(*matmul, deferred, launcher);
  }
  if (activation) Activation(*activation, launcher);
  if (rope_store) RopeStore(*rope_store, launcher);
}

bool GemmDispatcher::UsesDenseGemm(
    const std::optional<MatmulParams>& matmul) const {
  return fuses_ && matmul && FitsDenseGemm(*matmul);
}

}  // namespace quire::kernels::cuda
