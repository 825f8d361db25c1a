#ifndef QUIRE_WORKER_RUNTIME_SLOT_MEMORY_H_
#define QUIRE_WORKER_RUNTIME_SLOT_MEMORY_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "common/step/limits.h"
#include "common/step/plan.h"
#include "kernels/device.h"
#include "kernels/step_params.h"

namespace quire::worker {

// What stays in back-end memory from step to step: each slot's tokens, length
// and sampling lists, and the batch's block tables. It is one array of 32-bit
// words that never moves. Changes gather on the host, and travel with the next
// step.
class SlotMemory {
 public:
  // words()[indices[i]] is to become values[i].
  struct Edits {
    std::vector<int64_t> indices;
    std::vector<int32_t> values;
  };

  static absl::StatusOr<SlotMemory> Create(const StepLimits& limits,
                                           kernels::Device& device);

  // Writes a new sequence to its slot. `start` must have been checked.
  void Start(const SlotStart& start);
  // Makes one row of a group's tables begin with `blocks`. Only the entries
  // that differ become edits, and those before `first` are left as they are.
  void SetTable(int32_t group, int32_t row, std::span<const BlockId> blocks,
                int32_t first = 0);

  const Edits& edits() const { return edits_; }
  void ClearEdits();

  int32_t* words() const { return kernels::DataOf<int32_t>(words_); }
  int64_t size() const { return TableAt(std::ssize(tables_)); }

  kernels::SlotsView view() const {
    return {words() + LengthAt(0), words(), history_stride_};
  }
  const TokenId* history(SlotId slot) const {
    return words() + slot * history_stride_;
  }
  const LogitBias* biases(SlotId slot) const {
    return reinterpret_cast<const LogitBias*>(words() + BiasesAt(slot));
  }
  // Only for a sequence with `min_tokens`.
  const TokenId* stop_tokens(SlotId slot) const {
    return words() + StopsAt(slot);
  }

  // [max_seqs, table_stride()], by place in the batch.
  const BlockId* tables(int32_t group) const {
    return words() + TableAt(group * seqs_);
  }
  int64_t table_stride() const { return table_stride_; }
  int64_t group_stride() const { return seqs_ * table_stride_; }

 private:
  explicit SlotMemory(const StepLimits& limits);

  int64_t StopsAt(int64_t slot) const {
    return seqs_ * history_stride_ + slot * lists_stride_;
  }
  int64_t BiasesAt(int64_t slot) const;
  int64_t LengthAt(int64_t slot) const { return StopsAt(seqs_) + slot; }
  int64_t TableAt(int64_t table) const {
    return LengthAt(seqs_) + table * table_stride_;
  }

  void Write(int64_t index, int32_t value);

  int64_t seqs_;
  int64_t history_stride_;
  int64_t lists_stride_;
  int64_t table_stride_;
  kernels::Buffer words_;
  // What has been written to each row of each group's tables.
  std::vector<std::vector<BlockId>> tables_;
  Edits edits_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_SLOT_MEMORY_H_
