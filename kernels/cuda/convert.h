#ifndef QUIRE_KERNELS_CUDA_CONVERT_H_
#define QUIRE_KERNELS_CUDA_CONVERT_H_

#include <cstdint>

#include "kernels/cuda/launcher.h"
#include "kernels/dtype.h"

namespace quire::kernels::cuda {

// Converts an array to a different, 16-bit type.
struct ConvertParams {
  const void* from = nullptr;
  DType from_dtype = DType::kF32;
  void* to = nullptr;
  DType to_dtype = DType::kBf16;
  int32_t count = 0;
  // Counts the finite values that became infinite.
  int32_t* overflows = nullptr;
};

void Convert(const ConvertParams& params, Launcher& launcher);

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_CONVERT_H_
