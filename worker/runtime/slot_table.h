#ifndef QUIRE_WORKER_RUNTIME_SLOT_TABLE_H_
#define QUIRE_WORKER_RUNTIME_SLOT_TABLE_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "common/step/limits.h"
#include "common/step/plan.h"
#include "common/step/progress.h"

namespace quire::worker {

// What the host knows of a slot's sequence. Its tokens, and its exact length,
// are in SlotMemory.
struct Slot {
  uint32_t generation = 0;
  int32_t prompt_length = 0;  // 0 if the slot is empty.
  Progress progress;
  SamplingParams sampling;
  bool long_rope = false;
  bool constrained = false;
  std::vector<std::vector<BlockId>> block_tables;  // One per cache group.

  bool DrawsUnderMask(const Chunk& chunk) const {
    return constrained && chunk.yield == Yield::kTokens;
  }

  // Returns the upper bound of the tokens that have KV after `chunk`.
  int32_t EndOf(const Chunk& chunk) const {
    return progress.computed().upper + chunk.num_tokens + chunk.num_drafts;
  }
};

// Follows the scheduler's plans, which are deltas, and is their only check:
// kernels trust their arguments. It touches no back-end memory.
class SlotTable {
 public:
  explicit SlotTable(StepLimits limits);

  // Applies the starts and the block edits, and checks that the chunks can be
  // computed. After an error, Clear() the table or drop it.
  absl::Status Begin(const StepPlan& plan);
  // Advances each chunk's slot.
  void Commit(const StepPlan& plan);
  void Clear();

  const Slot& operator[](SlotId id) const { return slots_[id]; }
  const StepLimits& limits() const { return limits_; }

 private:
  absl::Status Start(const SlotStart& start);
  absl::Status Edit(const BlockEdit& edit);
  absl::Status CheckOccupied(SlotId id) const;
  absl::Status CheckChunks(const std::vector<Chunk>& chunks);
  absl::Status CheckChunk(const Chunk& chunk) const;
  absl::Status CheckBlocks(const Chunk& chunk) const;

  StepLimits limits_;
  std::vector<Slot> slots_;
  std::vector<bool> has_chunk_;  // Scratch for CheckChunks.
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_SLOT_TABLE_H_
