#ifndef QUIRE_KERNELS_REFERENCE_SELF_CHECK_H_
#define QUIRE_KERNELS_REFERENCE_SELF_CHECK_H_

#include "absl/status/status.h"
#include "kernels/backend.h"

namespace quire::kernels {

// Runs every operation on a small input, on `backend` and on the reference, and
// names the first that differs. Attention uses the type, head size, head ratio
// and block size of `shapes`, and decodes at the length `shapes.kv_len`.
//
// The back end's caches must be in KvOrder::kStrided. This calls Reserve().
absl::Status CheckAgainstReference(Backend& backend,
                                   const OperandLimits& shapes);

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_REFERENCE_SELF_CHECK_H_
