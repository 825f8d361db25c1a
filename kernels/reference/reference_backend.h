#ifndef QUIRE_KERNELS_REFERENCE_REFERENCE_BACKEND_H_
#define QUIRE_KERNELS_REFERENCE_REFERENCE_BACKEND_H_

#include <memory>

#include "kernels/backend.h"

namespace quire::kernels {

// Returns the back end that the others are tested against: scalar loops that
// sum in fp64, on host memory. Activations are rounded to `product_dtype`
// before a matrix product.
std::unique_ptr<Backend> MakeReferenceBackend(
    DType product_dtype = DType::kF32);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_REFERENCE_REFERENCE_BACKEND_H_
