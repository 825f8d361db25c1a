#ifndef QUIRE_KERNELS_REFERENCE_EXPERTS_H_
#define QUIRE_KERNELS_REFERENCE_EXPERTS_H_

#include "kernels/backend.h"

namespace quire::kernels {

void ReferenceRoute(const RouteParams& params);

// Runs one token and one expert at a time, using `reference`'s operations.
void ReferenceExperts(const ExpertsParams& params, Backend& reference);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_REFERENCE_EXPERTS_H_
