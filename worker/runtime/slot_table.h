#ifndef QUIRE_WORKER_RUNTIME_SLOT_TABLE_H_
#define QUIRE_WORKER_RUNTIME_SLOT_TABLE_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "common/step/plan.h"
#include "common/step/sampling_limits.h"

namespace quire::worker {

// What an epoch's plans must stay within.
struct StepLimits {
  int32_t vocab_size = 0;
  int32_t max_model_len = 0;
  int32_t max_seqs = 0;
  int32_t max_batch_tokens = 0;
  int32_t block_size = 0;
  int32_t num_blocks = 0;
  std::vector<int32_t> group_windows;

  int32_t max_chunks() const { return std::min(max_seqs, max_batch_tokens); }
  int32_t max_biases() const { return std::min(vocab_size, kMaxLogitBiases); }
  // The first entry of a group's table that a chunk from `position` on reads.
  int32_t FirstBlockSeen(int32_t group, int32_t position) const;
};

// What the host knows of a seated sequence. Its tokens are in SlotMemory.
struct Slot {
  uint32_t generation = 0;
  int32_t prompt_length = 0;
  int32_t known_tokens = 0;  // 0 if nobody has been seated.
  int32_t computed_tokens = 0;
  SamplingParams sampling;
  bool long_rope = false;
  std::vector<std::vector<BlockId>> block_tables;  // One a layer group.

  // Whether computing this many more tokens leads to sampling one.
  bool CaughtUpBy(int32_t num_tokens) const {
    return computed_tokens + num_tokens == known_tokens;
  }
};

// Follows the scheduler's plans, which are deltas, and is their only check:
// kernels trust their arguments. It touches no back-end memory.
class SlotTable {
 public:
  explicit SlotTable(StepLimits limits);

  // Seats the starts, makes the block edits, and checks that the chunks can be
  // computed. After an error, Clear() the table or drop it.
  absl::Status Begin(const StepPlan& plan);
  // Counts the chunks as computed, and their sampled tokens as known.
  void Commit(const StepPlan& plan);
  void Clear();

  const Slot& operator[](SlotId id) const { return slots_[id]; }
  const StepLimits& limits() const { return limits_; }

 private:
  absl::Status Seat(const SlotStart& start);
  absl::Status Edit(const BlockEdit& edit);
  absl::Status CheckSeated(SlotId id) const;
  absl::Status CheckChunks(const std::vector<Chunk>& chunks);
  absl::Status CheckBlocks(const Chunk& chunk) const;

  StepLimits limits_;
  std::vector<Slot> slots_;
  std::vector<bool> has_chunk_;  // Scratch for CheckChunks.
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_SLOT_TABLE_H_
