#include "scheduler/core/block_pool.h"

#include <iterator>

#include "common/status.h"

namespace quire::scheduler {

BlockState BlockPool::Block::state() const {
  if (references > 0) return BlockState::kActive;
  if (pins > 0) return BlockState::kPinned;
  return reusable ? BlockState::kCached : BlockState::kFree;
}

BlockPool::BlockPool(int32_t num_blocks) {
  counts_[static_cast<int>(BlockState::kFree)] = num_blocks;
}

BlockId BlockPool::Allocate(TenantIndex tenant) {
  QUIRE_CHECK(num_available() > 0);
  BlockId id = oldest_;
  if (!freed_.empty()) {
    id = freed_.back();
    freed_.pop_back();
  } else if (count(BlockState::kFree) > 0) {
    id = static_cast<BlockId>(blocks_.size());
    blocks_.emplace_back();
  } else {
    Unlink(id);
  }
  if (tenant >= std::ssize(tenant_counts_)) tenant_counts_.resize(tenant + 1);
  Recount(tenant, state(id), BlockState::kActive);
  blocks_[id] = {.tenant = tenant, .references = 1};
  return id;
}

void BlockPool::MarkReusable(BlockId block) {
  QUIRE_CHECK(state(block) == BlockState::kActive);
  blocks_[block].reusable = true;
}

void BlockPool::Hold(BlockId id, int32_t Block::*holders, int32_t change) {
  QUIRE_CHECK(id >= 0 && id < std::ssize(blocks_));
  Block& block = blocks_[id];
  const BlockState before = block.state();
  QUIRE_CHECK(before != BlockState::kFree && block.*holders + change >= 0);
  num_with_pins_ -= has_pins(id);
  block.*holders += change;
  num_with_pins_ += has_pins(id);

  const BlockState after = block.state();
  Recount(block.tenant, before, after);
  if (before == BlockState::kCached) Unlink(id);
  if (after == BlockState::kCached) LinkAsNewest(id);
  if (after == BlockState::kFree) freed_.push_back(id);
}

void BlockPool::Recount(TenantIndex tenant, BlockState from, BlockState to) {
  --counts_[static_cast<int>(from)];
  ++counts_[static_cast<int>(to)];
  const auto held = [](BlockState state) {
    return state == BlockState::kActive || state == BlockState::kPinned;
  };
  tenant_counts_[tenant][static_cast<int>(from)] -= held(from);
  tenant_counts_[tenant][static_cast<int>(to)] += held(to);
}

void BlockPool::LinkAsNewest(BlockId id) {
  blocks_[id].older = newest_;
  blocks_[id].newer = kNoBlock;
  (newest_ == kNoBlock ? oldest_ : blocks_[newest_].newer) = id;
  newest_ = id;
}

void BlockPool::Unlink(BlockId id) {
  const Block& block = blocks_[id];
  (block.older == kNoBlock ? oldest_ : blocks_[block.older].newer) =
      block.newer;
  (block.newer == kNoBlock ? newest_ : blocks_[block.newer].older) =
      block.older;
}

}  // namespace quire::scheduler
