#ifndef QUIRE_SCHEDULER_CORE_BLOCK_TABLES_H_
#define QUIRE_SCHEDULER_CORE_BLOCK_TABLES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "common/step/ids.h"
#include "common/step/plan.h"
#include "scheduler/core/block_pool.h"
#include "scheduler/core/config.h"
#include "scheduler/core/prefix_tree.h"
#include "scheduler/core/sequence.h"
#include "scheduler/core/stats.h"

namespace quire::scheduler {

// The start of a sequence whose KV is in the cache. It holds until the tables
// next change.
struct CacheHit {
  int32_t num_tokens = 0;
  PrefixTree::Node* node = nullptr;  // Of its last block.
  // A later block of it that a running sequence is about to add, if any.
  const PrefixTree::Node* awaited = nullptr;
};

// Which blocks hold each seated sequence's KV: one table a layer group, all
// drawing on one pool. Full blocks are shared through the prefix cache, and
// those of a window group are given up as they leave the window.
//
// Workers run plans in order. So from the next plan on, others may read what a
// plan writes, and write to what it is the last to read. Not thread-safe.
class BlockTables {
 public:
  explicit BlockTables(const SchedulerConfig& config);

  // The longest hit that leaves `sequence` a token to compute.
  CacheHit Lookup(const Sequence& sequence) const;

  // Whether a seated sequence is to compute that block next.
  bool Writes(const Sequence& sequence, const PrefixTree::Node* node) const {
    return slots_[sequence.slot()].next == node;
  }

  // How many available blocks a sequence would take at most, on its way to
  // `length` tokens: one that starts from `hit`, and one that is seated.
  int64_t Demand(const CacheHit& hit, int32_t length) const;
  int64_t Demand(const Sequence& sequence, int32_t length) const;

  // Gives a sequence that has just been seated the blocks of its hit.
  void Start(const Sequence& sequence, const CacheHit& hit);

  // How many of its next `wanted` tokens there are blocks for.
  int32_t Room(const Sequence& sequence, int32_t wanted) const;

  // Takes blocks for its computed tokens, for which there must be room, and
  // notes every change to its tables since the last call.
  void Grow(const Sequence& sequence, std::vector<BlockEdit>* edits);

  // Between plans: shares its newly full blocks, and gives up those that its
  // next token does not see.
  void ShareAndTrim(const Sequence& sequence);

  // What a repeat of its prompt, or a sequel to it, would reuse, in order.
  std::vector<BlockId> ReusableBlocks(const Sequence& sequence) const;

  // Empties its tables.
  void Release(const Sequence& sequence);

  // Frees the cached blocks, when no block is active or pinned.
  void ForgetAll();

  // Fills in what concerns blocks.
  void Report(SchedulerStats* stats) const;

  // Works out every block's state afresh, from the tables, the tree and what
  // the sessions have `pinned`, and holds the pool to it.
  absl::Status Audit(std::span<const BlockId> pinned) const;

  BlockPool& pool() { return pool_; }

 private:
  using Node = PrefixTree::Node;

  struct Table {
    std::vector<BlockId> blocks;
    int32_t first = 0;  // The entries before it are kNoBlock.
  };

  struct Slot {
    std::vector<Table> tables;     // By group.
    std::vector<BlockEdit> edits;  // Those that workers have yet to hear of.
    int64_t capacity = 0;          // In tokens.
    int32_t length = 0;            // The tokens with KV, planned ones included.
    // Its first `num_shared` blocks are in the tree, and end at `shared`. It is
    // a writer of `next`, once that block's tokens are known.
    int32_t num_shared = 0;
    Node* shared = nullptr;
    Node* next = nullptr;
  };

  int32_t num_groups() const { return limits_.num_groups(); }
  // The first block of `group` that the token at `position` sees.
  int32_t FirstBlockSeen(int32_t group, int32_t position) const;
  // The most blocks that `group` holds at once, from `first` to `length`.
  int32_t Peak(int32_t group, int32_t first, int32_t length) const;
  std::span<const TokenId> TokensOf(const Sequence& sequence,
                                    int32_t index) const;
  // Calls `visit(group, index, block)`, last to first, for those of the `count`
  // blocks up to `node` that are seen from `position` on and still there.
  template <typename Visit>
  void VisitPrefix(const Node* node, int32_t count, int32_t position,
                   Visit visit) const;

  absl::Status AuditTree() const;

  void ShareFullBlocks(const Sequence& sequence);
  void Share(SlotId id, int32_t group);
  void Set(SlotId id, int32_t group, int32_t index, BlockId block);

  const Limits limits_;
  const int32_t max_batch_tokens_;
  const bool prefix_cache_;
  const bool has_windows_;
  BlockPool pool_;
  PrefixTree tree_;
  std::vector<Slot> slots_;
  int64_t num_unfilled_ = 0;  // Token positions, over the slots' last blocks.
  int64_t num_evicted_ = 0;
  mutable std::vector<TokenId> scratch_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_BLOCK_TABLES_H_
