#ifndef QUIRE_KERNELS_CPU_CPU_BACKEND_H_
#define QUIRE_KERNELS_CPU_CPU_BACKEND_H_

#include <memory>

#include "kernels/backend.h"
#include "kernels/cpu/simd_target.h"

namespace quire::kernels {

struct CpuBackendOptions {
  SimdTarget target = SimdTarget::kPortable;  // One that is supported.
  int threads = 1;                            // Counting the caller's.
  // What activations are rounded to as they enter a product.
  DType product_dtype = DType::kF32;
  // Unless it is off, Pack() quantises, and only attention's products have
  // `product_dtype`. One that is supported.
  Int8Products int8 = Int8Products::kOff;
};

// The tuned CPU back end. Each output element has one fixed order of summation,
// so neither the batch, the thread count nor the cache's layout changes a bit.
std::unique_ptr<Backend> MakeCpuBackend(const CpuBackendOptions& options);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_CPU_BACKEND_H_
