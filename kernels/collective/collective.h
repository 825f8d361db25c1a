#ifndef QUIRE_KERNELS_COLLECTIVE_COLLECTIVE_H_
#define QUIRE_KERNELS_COLLECTIVE_COLLECTIVE_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "kernels/views.h"

namespace quire::kernels {

// Moves data between the ranks of one group, in their back ends' memory.
//
// Every rank must make the same calls with the same sizes, from one thread. A
// call may block until its peers make it too, or until Abort(). After any error
// the collective is unusable.
class Collective {
 public:
  virtual ~Collective() = default;

  // Returns "none" (a single rank), "shm", "gloo" or "nccl".
  virtual std::string_view name() const = 0;

  // Replaces `data` by its sum over ranks. On the CPU the ranks are added in
  // order, so an element's bits depend on neither the rank nor its neighbours.
  virtual absl::Status AllReduce(float* data, int64_t count) = 0;

  // Puts rank r's `shard` into columns [r * shard.cols, (r + 1) * shard.cols)
  // of `whole` on rank 0; other ranks ignore `whole`. Both are f32. Rank 0's
  // shard may be a view of its own columns of `whole`.
  virtual absl::Status GatherColumns(const MatrixView& shard,
                                     const MatrixView& whole) = 0;

  // Copies rank 0's `data` to the other ranks.
  virtual absl::Status Broadcast(void* data, int64_t bytes) = 0;

  // Makes this rank's current and later calls fail promptly. Any thread may
  // call it.
  virtual void Abort() = 0;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_COLLECTIVE_COLLECTIVE_H_
