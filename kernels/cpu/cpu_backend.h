#ifndef QUIRE_KERNELS_CPU_CPU_BACKEND_H_
#define QUIRE_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>

#include "kernels/backend.h"
#include "kernels/cpu/simd_target.h"

namespace quire::kernels {

struct CpuBackendOptions {
  SimdTarget target = SimdTarget::kPortable;  // Must be supported.
  int threads = 1;                            // Including the caller.
  // The type that activations are rounded to before they are multiplied.
  DType product_dtype = DType::kF32;
  // Unless this is kOff, Pack() quantises weights, and `product_dtype` applies
  // only to attention and to unquantised weights. Must be supported.
  Int8Products int8 = Int8Products::kOff;
};

// Returns the optimised CPU back end. Each output has a fixed summation order,
// so the batch, the thread count and the cache's layout never change a bit.
std::unique_ptr<Backend> MakeCpuBackend(const CpuBackendOptions& options);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_CPU_BACKEND_H_
