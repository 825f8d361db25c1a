#include <vector>

#include "tests/gpu_check/bench/operands.h"
#include "tests/gpu_check/bench/operations.h"

namespace quire::gpu_check {

// Each layer has weights of its own, so that they need not come from L2.
absl::StatusOr<std::string> TimeProduct(kernels::Backend& backend,
                                        const Timing& timing,
                                        const Command& command) {
  enum { kLayers, kTokens, kOutputs, kInputs, kOutBits };
  if (command[kOutBits] != 16 && command[kOutBits] != 32) {
    return InvalidArgument("OUT_BITS must be 16 or 32");
  }
  const kernels::DType out_dtype =
      command[kOutBits] == 32 ? kernels::DType::kF32 : kDType;
  QUIRE_RETURN_IF_ERROR(backend.Reserve({.tokens = command[kTokens],
                                         .matmul_inputs = command[kInputs],
                                         .vocab_size = 1}));
  Operands operands(backend);
  QUIRE_ASSIGN_OR_RETURN(
      const kernels::MatrixView in,
      operands.RandomMatrix(command[kTokens], command[kInputs]));
  QUIRE_ASSIGN_OR_RETURN(
      const kernels::MatrixView out,
      operands.Matrix(command[kTokens], command[kOutputs], out_dtype));
  const kernels::HostMatrix values =
      operands.RandomWeights(command[kOutputs], command[kInputs]);
  std::vector<kernels::PackedMatrix> layers(command[kLayers]);
  for (kernels::PackedMatrix& weights : layers) {
    QUIRE_ASSIGN_OR_RETURN(weights, backend.Pack({&values, 1}));
  }
  return AsJson(TimeAsGraph(backend, timing, command[kLayers], [&](int i) {
    backend.Matmul({.in = in, .weights = &layers[i], .out = out});
  }));
}

}  // namespace quire::gpu_check
