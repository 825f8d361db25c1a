// The bytes behind the scheduler's block ids.

#ifndef QUIRE_WORKER_RUNTIME_KV_POOL_H_
#define QUIRE_WORKER_RUNTIME_KV_POOL_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "common/step/cache_spec.h"
#include "kernels/backend.h"
#include "worker/model/forward/decoder_inputs.h"

namespace quire::worker {

// Layers that have one cache spec and one shape, and share block tables.
struct CacheGroup {
  CacheSpec spec;
  kernels::KvShape shape;       // Of one layer's part of a block.
  std::vector<int32_t> layers;  // Ascending.
};

// How the layers are divided into cache groups. A block has room for the
// largest group, so any block can serve any group.
struct KvLayout {
  // Puts full attention first. The groups are of equal size if that takes only
  // a few. Otherwise the last group of a spec may be short, and then leaves
  // part of its blocks empty.
  static KvLayout Of(std::span<const LayerConfig> layers,
                     const kernels::KvShape& shape);

  int64_t BlockBytes() const;
  std::vector<CacheSpec> Specs() const;

  std::vector<CacheGroup> groups;
};

// One allocation, block-major, so that resident memory follows the blocks that
// have been used.
class KvPool {
 public:
  static absl::StatusOr<KvPool> Create(const KvLayout& layout,
                                       int32_t num_blocks,
                                       kernels::Backend& backend);

  // One per layer.
  std::span<const LayerCache> caches() const { return caches_; }

  // In back-end memory: how many keys' and values' elements have been beyond
  // the range of the cache's type. Null if none can be.
  const uint64_t* saturated() const {
    return kernels::DataOf<uint64_t>(saturated_);
  }
  // Sets that count to 0, and waits for the back end.
  absl::Status ClearSaturated(kernels::Device& device);

 private:
  KvPool() = default;

  kernels::Buffer memory_;
  kernels::Buffer saturated_;
  std::vector<LayerCache> caches_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_KV_POOL_H_
