#ifndef QUIRE_SCHEDULER_CORE_BLOCK_POOL_H_
#define QUIRE_SCHEDULER_CORE_BLOCK_POOL_H_

#include <array>
#include <cstdint>
#include <iterator>
#include <vector>

#include "common/step/ids.h"
#include "scheduler/core/tenants.h"

namespace quire::scheduler {

enum class BlockState {
  kFree,
  kCached,  // Nobody holds the block, but a later request may reuse its KV.
  kPinned,  // Only sessions hold it.
  kActive,  // A running sequence holds it.
};

// The ids of the KV blocks, and the state of each. Time and memory do not
// depend on the size of the pool. Not thread-safe.
class BlockPool {
 public:
  explicit BlockPool(int32_t num_blocks);

  // Takes a block, of which one must be available, with one reference. The
  // block freed last goes first, then the lowest id never used: a worker's KV
  // memory becomes resident only when touched. Failing those, it evicts the
  // block that has been cached longest.
  BlockId Allocate(TenantIndex tenant);

  // Makes an active block cached, not free, once its last holder releases it.
  void MarkReusable(BlockId block);

  // These add and drop a sequence's reference, and a session's. A free block
  // can have neither.
  void Retain(BlockId block) { Hold(block, &Block::references, 1); }
  void Release(BlockId block) { Hold(block, &Block::references, -1); }
  void Pin(BlockId block) { Hold(block, &Block::pins, 1); }
  void Unpin(BlockId block) { Hold(block, &Block::pins, -1); }

  BlockState state(BlockId block) const {
    return block < std::ssize(blocks_) ? blocks_[block].state()
                                       : BlockState::kFree;
  }
  int32_t references(BlockId block) const { return blocks_[block].references; }
  bool has_pins(BlockId block) const { return blocks_[block].pins > 0; }

  int32_t count(BlockState state) const {
    return counts_[static_cast<int>(state)];
  }
  // For active and pinned blocks only.
  int32_t count(BlockState state, TenantIndex tenant) const {
    return tenant < std::ssize(tenant_counts_)
               ? tenant_counts_[tenant][static_cast<int>(state)]
               : 0;
  }
  int32_t num_available() const {
    return count(BlockState::kFree) + count(BlockState::kCached);
  }
  // The pinned blocks, and the active ones that a session holds too.
  int32_t num_with_pins() const { return num_with_pins_; }

 private:
  struct Block {
    BlockState state() const;

    TenantIndex tenant = 0;
    int32_t references = 0;
    int32_t pins = 0;
    bool reusable = false;
    // Its neighbours in the order of eviction, while it is cached.
    BlockId older = kNoBlock;
    BlockId newer = kNoBlock;
  };

  void Hold(BlockId id, int32_t Block::*holders, int32_t change);
  void Recount(TenantIndex tenant, BlockState from, BlockState to);
  void LinkAsNewest(BlockId id);
  void Unlink(BlockId id);

  std::array<int32_t, 4> counts_ = {};  // By state.
  std::vector<std::array<int32_t, 4>> tenant_counts_;
  int32_t num_with_pins_ = 0;
  std::vector<Block> blocks_;  // The blocks that have ever been used.
  std::vector<BlockId> freed_;
  BlockId oldest_ = kNoBlock;
  BlockId newest_ = kNoBlock;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_BLOCK_POOL_H_
