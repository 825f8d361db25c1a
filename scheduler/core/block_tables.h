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

// The longest prefix of a sequence whose KV is in the cache. It is valid until
// the block tables next change.
struct CacheHit {
  int32_t num_tokens = 0;
  PrefixTree::Node* node = nullptr;  // Of its last block.
  // A later block of it that a running sequence is about to add, if any.
  const PrefixTree::Node* awaited = nullptr;
};

// What a running sequence holds of the pool.
struct BlockCharge {
  int64_t alone = 0;  // The blocks that no other sequence holds.
  double in_all = 0;  // With an equal part of each block that others hold too.
};

// Which blocks hold each running sequence's KV: one table per cache group, all
// drawing on one pool. Full blocks are shared through the prefix cache, and
// those of a window group are given up as they leave the window.
//
// Workers run plans in order. So from the next plan on, other sequences may
// read a block that this plan writes, and overwrite one that this plan is the
// last to read. Not thread-safe.
class BlockTables {
 public:
  explicit BlockTables(const SchedulerConfig& config);

  // Returns the longest hit that leaves `sequence` a token to compute.
  CacheHit Lookup(const Sequence& sequence) const;

  // Returns whether `node` is the block that a running sequence computes next.
  bool Writes(const Sequence& sequence, const PrefixTree::Node* node) const {
    return slots_[sequence.slot()].next == node;
  }

  // These return the most available blocks that a sequence would take on its
  // way to `length` tokens, if it starts from `hit` or if it is running.
  int64_t Demand(const CacheHit& hit, int32_t length) const;
  int64_t Demand(const Sequence& sequence, int32_t length) const;

  // Takes logarithmic time, and for a window group is only an estimate.
  BlockCharge Charge(const Sequence& sequence) const;

  // Gives a sequence that has just been admitted the blocks of its hit.
  void Start(const Sequence& sequence, const CacheHit& hit);

  // Returns how many of a sequence's next `wanted` tokens there are blocks for.
  int32_t Room(const Sequence& sequence, int32_t wanted) const;

  // Takes blocks up to the upper bound of a sequence's computed tokens, for
  // which there must be room. Appends every change to its tables since the last
  // call to `edits`.
  void Grow(const Sequence& sequence, std::vector<BlockEdit>* edits);

  // Shares a sequence's newly full blocks, and gives up those that have left a
  // window, both by the lower bound. Call it only between plans.
  void ShareAndTrim(const Sequence& sequence);

  // Returns, in order, the blocks that a repeat of the sequence's prompt or its
  // next turn would reuse.
  std::vector<BlockId> ReusableBlocks(const Sequence& sequence) const;

  // Empties a sequence's tables.
  void Release(const Sequence& sequence);

  // Frees the cached blocks. No block may be active or pinned.
  void ForgetAll();

  // Fills in the statistics of blocks.
  void Report(SchedulerStats* stats) const;

  // Works out every block's state afresh, from the tables, the tree and what
  // the sessions have `pinned`. Returns an error if the pool disagrees.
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
    std::vector<BlockEdit> edits;  // Not yet sent to the workers.
    int64_t capacity = 0;          // In tokens.
    int32_t reserved = 0;          // The upper bound that it last grew to.
    // Its first `num_shared` blocks are in the tree, and end at `shared`. It is
    // a writer of `next`, once that block's tokens are known.
    int32_t num_shared = 0;
    Node* shared = nullptr;
    Node* next = nullptr;
  };

  int32_t num_groups() const { return limits_.num_groups(); }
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

  const StepLimits limits_;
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
