#ifndef QUIRE_WORKER_MODEL_CHECKPOINT_WIDEN_H_
#define QUIRE_WORKER_MODEL_CHECKPOINT_WIDEN_H_

#include <span>
#include <vector>

#include "kernels/views.h"

namespace quire::worker {

// A back end stacks only parts of one type, and merging an adapter can leave
// some projections wider than their neighbours. If the types of `parts` differ,
// this points the narrow ones at f32 copies, which the result owns.
[[nodiscard]] std::vector<std::vector<float>> WidenIfMixed(
    std::span<kernels::HostMatrix> parts);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_MODEL_CHECKPOINT_WIDEN_H_
