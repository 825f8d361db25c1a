#include "scheduler/core/block_tables.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "common/rounding.h"
#include "common/status.h"

namespace quire::scheduler {
namespace {

PrefixTree::Root RootOf(const Sequence& sequence) {
  return {sequence.tenant(), sequence.request().cache_salt,
          sequence.needs_long_rope()};
}

// Sequences share only prefixes, so the count of holders falls along a table,
// and is the same between two blocks that have the same.
void AddCharge(const BlockPool& pool, std::span<const BlockId> blocks,
               BlockCharge* charge) {
  if (blocks.empty()) return;
  const int32_t holders = pool.references(blocks.front());
  if (holders == pool.references(blocks.back())) {
    if (holders == 1) charge->alone += std::ssize(blocks);
    charge->in_all += static_cast<double>(blocks.size()) / holders;
    return;
  }
  AddCharge(pool, blocks.first(blocks.size() / 2), charge);
  AddCharge(pool, blocks.subspan(blocks.size() / 2), charge);
}

}  // namespace

BlockTables::BlockTables(const SchedulerConfig& config)
    : limits_(config.limits),
      prefix_cache_(config.prefix_cache),
      has_windows_(
          std::ranges::any_of(limits_.cache_groups, &CacheSpec::is_window)),
      pool_(limits_.num_blocks),
      tree_(num_groups()),
      slots_(config.limits.max_seqs) {
  for (Slot& slot : slots_) slot.tables.resize(num_groups());
}

int32_t BlockTables::Peak(int32_t group, int32_t first, int32_t length) const {
  // The chunk, and one token to spare.
  return limits_.MaxBlocksHeld(
      group, DivideUp<int64_t>(length, limits_.block_size) - first,
      limits_.max_batch_tokens + 1);
}

std::span<const TokenId> BlockTables::TokensOf(const Sequence& sequence,
                                               int32_t index) const {
  return sequence.Tokens(index * limits_.block_size, limits_.block_size,
                         &scratch_);
}

template <typename Visit>
void BlockTables::VisitPrefix(const Node* node, int32_t count, int32_t position,
                              Visit visit) const {
  for (int32_t index = count - 1; index >= 0; --index, node = node->parent) {
    for (int32_t group = 0; group < num_groups(); ++group) {
      const BlockId block = node->blocks[group];
      if (block != kNoBlock &&
          index >= limits_.FirstBlockSeen(group, position)) {
        visit(group, index, block);
      }
    }
  }
}

CacheHit BlockTables::Lookup(const Sequence& sequence) const {
  CacheHit hit;
  // Prompt logprobs come only from computing the prompt.
  if (sequence.wants_prompt_logprobs()) return hit;
  Node* node = tree_.FindRoot(RootOf(sequence));
  // By group, the index from which no block is missing.
  absl::InlinedVector<int32_t, 8> whole_from(num_groups(), 0);
  const int32_t max_count = (sequence.length() - 1) / limits_.block_size;
  for (int32_t count = 1; node != nullptr && count <= max_count; ++count) {
    node = tree_.Find(node, TokensOf(sequence, count - 1));
    if (node == nullptr) break;
    const int32_t num_tokens = count * limits_.block_size;
    bool usable = true;
    for (int32_t group = 0; group < num_groups(); ++group) {
      if (node->blocks[group] == kNoBlock) {
        if (node->writers > 0) hit.awaited = node;
        if (hit.awaited != nullptr ||
            !limits_.cache_groups[group].is_window()) {
          return hit;
        }
        whole_from[group] = count;
      }
      usable &= whole_from[group] <= limits_.FirstBlockSeen(group, num_tokens);
    }
    if (usable) hit = {num_tokens, node};
  }
  return hit;
}

int64_t BlockTables::Demand(const CacheHit& hit, int32_t length) const {
  int64_t demand = 0;
  for (int32_t group = 0; group < num_groups(); ++group) {
    demand +=
        Peak(group, limits_.FirstBlockSeen(group, hit.num_tokens), length);
  }
  VisitPrefix(hit.node, hit.num_tokens / limits_.block_size, hit.num_tokens,
              [&](int32_t, int32_t, BlockId block) {
                demand -= pool_.state(block) != BlockState::kCached;
              });
  return demand;
}

int64_t BlockTables::Demand(const Sequence& sequence, int32_t length) const {
  const Slot& slot = slots_[sequence.slot()];
  if (length <= slot.capacity) return 0;
  int64_t demand = 0;
  for (int32_t group = 0; group < num_groups(); ++group) {
    const Table& table = slot.tables[group];
    demand += Peak(group, table.first, length) -
              (std::ssize(table.blocks) - table.first);
  }
  return demand;
}

BlockCharge BlockTables::Charge(const Sequence& sequence) const {
  BlockCharge charge;
  for (const Table& table : slots_[sequence.slot()].tables) {
    AddCharge(pool_, std::span(table.blocks).subspan(table.first), &charge);
  }
  return charge;
}

void BlockTables::Start(const Sequence& sequence, const CacheHit& hit) {
  const SlotId id = sequence.slot();
  Slot& slot = slots_[id];
  slot.capacity = slot.reserved = hit.num_tokens;
  slot.num_shared = hit.num_tokens / limits_.block_size;
  for (int32_t group = 0; group < num_groups(); ++group) {
    slot.tables[group].blocks.assign(slot.num_shared, kNoBlock);
    slot.tables[group].first = limits_.FirstBlockSeen(group, hit.num_tokens);
  }
  VisitPrefix(hit.node, slot.num_shared, hit.num_tokens,
              [&](int32_t group, int32_t index, BlockId block) {
                pool_.Retain(block);
                Set(id, group, index, block);
              });
  if (!prefix_cache_) return;
  slot.shared = hit.node;
  if (hit.node != nullptr) {
    PrefixTree::Retain(hit.node);
  } else {
    slot.shared = tree_.AcquireRoot(RootOf(sequence));
  }
  ShareFullBlocks(sequence);
}

int32_t BlockTables::Room(const Sequence& sequence, int32_t wanted) const {
  int64_t room =
      slots_[sequence.slot()].capacity - sequence.progress().computed().upper;
  if (room >= wanted) return wanted;
  room += int64_t{pool_.num_available() / num_groups()} * limits_.block_size;
  return std::min<int64_t>(room, wanted);
}

void BlockTables::Grow(const Sequence& sequence,
                       std::vector<BlockEdit>* edits) {
  const SlotId id = sequence.slot();
  Slot& slot = slots_[id];
  num_unfilled_ -= slot.capacity - slot.reserved;
  slot.reserved = sequence.progress().computed().upper;
  for (; slot.capacity < slot.reserved; slot.capacity += limits_.block_size) {
    for (int32_t group = 0; group < num_groups(); ++group) {
      const BlockId block = pool_.Allocate(sequence.tenant());
      num_evicted_ += tree_.Detach(block);
      std::vector<BlockId>& blocks = slot.tables[group].blocks;
      blocks.push_back(kNoBlock);
      Set(id, group, static_cast<int32_t>(blocks.size() - 1), block);
    }
  }
  num_unfilled_ += slot.capacity - slot.reserved;
  edits->insert(edits->end(), slot.edits.begin(), slot.edits.end());
  slot.edits.clear();
}

void BlockTables::ShareAndTrim(const Sequence& sequence) {
  if (prefix_cache_) ShareFullBlocks(sequence);
  if (!has_windows_) return;
  const Bounds computed = sequence.progress().computed();
  const SlotId id = sequence.slot();
  for (int32_t group = 0; group < num_groups(); ++group) {
    Table& table = slots_[id].tables[group];
    const int32_t first_seen = limits_.FirstBlockSeen(group, computed.lower);
    for (; table.first < first_seen; ++table.first) {
      Set(id, group, table.first, kNoBlock);
    }
  }
}

void BlockTables::ShareFullBlocks(const Sequence& sequence) {
  Slot& slot = slots_[sequence.slot()];
  while (true) {
    const int64_t end = (slot.num_shared + int64_t{1}) * limits_.block_size;
    if (end > sequence.length()) return;
    if (slot.next == nullptr) {
      slot.next =
          tree_.Acquire(slot.shared, TokensOf(sequence, slot.num_shared));
      ++slot.next->writers;
    }
    // Past the lower bound, a block may hold the KV of a rejected draft.
    if (end > sequence.progress().computed().lower) return;
    for (int32_t group = 0; group < num_groups(); ++group) {
      Share(sequence.slot(), group);
    }
    --slot.next->writers;
    tree_.Release(
        std::exchange(slot.shared, std::exchange(slot.next, nullptr)));
    ++slot.num_shared;
  }
}

void BlockTables::Share(SlotId id, int32_t group) {
  const Slot& slot = slots_[id];
  const BlockId own = slot.tables[group].blocks[slot.num_shared];
  if (own == kNoBlock) return;  // It left the window first.
  const BlockId duplicate = slot.next->blocks[group];
  if (duplicate == kNoBlock) {
    tree_.Attach(own, slot.next, group);
    pool_.MarkReusable(own);
  } else {
    // One copy is enough, and holding it keeps the prefix free of holes.
    pool_.Retain(duplicate);
    Set(id, group, slot.num_shared, duplicate);
  }
}

void BlockTables::Set(SlotId id, int32_t group, int32_t index, BlockId block) {
  Slot& slot = slots_[id];
  const BlockId old = std::exchange(slot.tables[group].blocks[index], block);
  if (old != kNoBlock) pool_.Release(old);
  slot.edits.push_back({id, group, index, block});
}

std::vector<BlockId> BlockTables::ReusableBlocks(
    const Sequence& sequence) const {
  const Slot& slot = slots_[sequence.slot()];
  const int32_t size = limits_.block_size;
  const int32_t hit_on_repeat =
      std::min((sequence.prompt_length() - 1) / size, slot.num_shared) * size;
  std::vector<BlockId> blocks;
  VisitPrefix(
      slot.shared, slot.num_shared, hit_on_repeat,
      [&](int32_t, int32_t, BlockId block) { blocks.push_back(block); });
  std::reverse(blocks.begin(), blocks.end());
  return blocks;
}

void BlockTables::Release(const Sequence& sequence) {
  Slot& slot = slots_[sequence.slot()];
  // Last to first: a prefix is evicted from its end, and freed blocks reach
  // their next owner in order.
  while (!slot.tables[0].blocks.empty()) {
    for (Table& table : slot.tables) {
      if (table.blocks.back() != kNoBlock) pool_.Release(table.blocks.back());
      table.blocks.pop_back();
    }
  }
  slot.edits.clear();
  num_unfilled_ -= slot.capacity - slot.reserved;
  if (slot.next != nullptr) --slot.next->writers;
  tree_.Release(std::exchange(slot.next, nullptr));
  tree_.Release(std::exchange(slot.shared, nullptr));
}

void BlockTables::ForgetAll() {
  QUIRE_CHECK(pool_.num_available() == limits_.num_blocks);
  pool_ = BlockPool(limits_.num_blocks);
  tree_ = PrefixTree(num_groups());
}

void BlockTables::Report(SchedulerStats* stats) const {
  stats->free_blocks = pool_.count(BlockState::kFree);
  stats->cached_blocks = pool_.count(BlockState::kCached);
  stats->pinned_blocks = pool_.count(BlockState::kPinned);
  stats->active_blocks = pool_.count(BlockState::kActive);
  if (stats->active_blocks > 0) {
    // A block that is not full is never shared, so none is counted twice.
    stats->active_fill = 1 - static_cast<double>(num_unfilled_) * num_groups() /
                                 stats->active_blocks / limits_.block_size;
  }
  for (TenantIndex i = 0; i < std::ssize(stats->tenants); ++i) {
    stats->tenants[i].active_blocks = pool_.count(BlockState::kActive, i);
    stats->tenants[i].pinned_blocks = pool_.count(BlockState::kPinned, i);
  }
  stats->totals.evicted_blocks = num_evicted_;
}

}  // namespace quire::scheduler
