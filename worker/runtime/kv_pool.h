// The bytes behind the scheduler's block ids.

#ifndef QUIRE_WORKER_RUNTIME_KV_POOL_H_
#define QUIRE_WORKER_RUNTIME_KV_POOL_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "worker/model/forward/decoder.h"

namespace quire::worker {

// Layers in groups, each of one attention type. A block has room for the layers
// of the largest group, so any block can serve any group.
struct LayerGroups {
  // Full attention comes first. The groups are equal if few such will do.
  // Otherwise the last of a type may be short, and leaves its blocks part
  // empty.
  static LayerGroups Of(std::span<const LayerConfig> layers);

  std::vector<int32_t> windows;              // [groups]
  std::vector<std::vector<int32_t>> layers;  // [groups], each ascending
  int32_t layers_per_group = 0;              // The most.
};

struct KvLayout {
  kernels::KvShape shape;
  LayerGroups groups;

  int64_t BlockBytes() const {
    return groups.layers_per_group * shape.BlockBytes();
  }
};

// One allocation, block-major, so that resident memory follows the blocks that
// have been used.
class KvPool {
 public:
  static absl::StatusOr<KvPool> Create(const KvLayout& layout,
                                       int32_t num_blocks,
                                       kernels::Backend& backend);

  // One a layer.
  std::span<const LayerCache> caches() const { return caches_; }

  // In back-end memory: how many keys' and values' elements have been beyond
  // the range of the cache's type. Null if none can be.
  const uint64_t* saturated() const {
    return kernels::DataOf<uint64_t>(saturated_);
  }
  // Sets that count to 0, and waits for the back end.
  absl::Status ClearSaturated(kernels::Backend& backend);

 private:
  KvPool() = default;

  kernels::Buffer memory_;
  kernels::Buffer saturated_;
  std::vector<LayerCache> caches_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_KV_POOL_H_
