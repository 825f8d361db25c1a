#ifndef QUIRE_WORKER_RUNTIME_STEP_BATCH_H_
#define QUIRE_WORKER_RUNTIME_STEP_BATCH_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "common/step/plan.h"
#include "kernels/backend.h"
#include "worker/model/forward/decoder.h"
#include "worker/runtime/slot_memory.h"
#include "worker/runtime/slot_table.h"

namespace quire::worker {

// The rows of one chunk that need logits. Among a step's outputs they are
// adjacent: first those that score a prompt token, then any that samples.
struct ChunkOutputs {
  static ChunkOutputs Of(const Slot& slot, int32_t num_tokens);

  int32_t count() const { return scored + sampled; }

  int32_t scored = 0;  // The chunk's first rows.
  bool sampled = false;
};

// The sizes of a step's arrays.
struct StepShape {
  static StepShape Of(const StepPlan& plan, const SlotTable& slots);
  static StepShape Decodes(int32_t rows) { return {rows, rows, rows}; }

  bool operator==(const StepShape&) const = default;

  int32_t tokens = 0;
  int32_t seqs = 0;
  int32_t outputs = 0;
};

// Turns a plan into the flat arrays that kernels read, with one upload. All its
// pointers are into back-end memory, and depend on the shape alone, so that a
// recording of one step serves every step of that shape.
class StepBatch {
 public:
  // The references must outlive it.
  StepBatch(const SlotTable& slots, SlotMemory& memory,
            kernels::Backend& backend);

  // Makes room for the largest step.
  absl::Status Allocate();
  int64_t staging_bytes() const { return capacity_; }

  // Uploads the step's arrays and applies its edits to the slots' memory. The
  // slots have begun the plan. Where `shape` is larger than the plan's own, the
  // rest is padding, which neither reads nor writes any KV or history.
  //
  // `staging` is in use until the upload has taken effect. It waits for the
  // back end only if the edits are too many for one upload.
  absl::Status Stage(const StepPlan& plan, const StepShape& shape,
                     std::byte* staging);

  // Fills inputs().token_ids from the histories.
  const kernels::CopyTokensParams& token_fetch() const { return token_fetch_; }
  const DecoderInputs& inputs() const { return inputs_; }
  // These have an element for each output.
  const kernels::SampleRow* sample_rows() const { return sample_rows_; }
  // Where in the slots' memory its token goes, or -1.
  const int64_t* destinations() const { return destinations_; }

 private:
  // An array, as the host fills it and as the back end will see it.
  template <typename T>
  struct Staged {
    T* host;
    T* device;
  };

  // The next array of the upload, full of `padding`.
  template <typename T>
  Staged<T> Take(int64_t count, const T& padding);

  void StageTokens(const StepPlan& plan);
  void StageOutputs(const StepPlan& plan);
  kernels::AttentionBatch StageLengths(const StepPlan& plan,
                                       const StepShape& shape);
  GroupInputs StageGroup(const StepPlan& plan, int32_t group,
                         kernels::AttentionBatch batch);
  absl::Status Upload();

  const SlotTable& slots_;
  SlotMemory& memory_;
  kernels::Backend& backend_;
  const int64_t edits_per_upload_;
  const int64_t capacity_;

  kernels::Buffer device_;
  std::byte* host_ = nullptr;  // A copy of the first `used_` bytes of it.
  int64_t used_ = 0;

  kernels::CopyTokensParams token_fetch_;
  DecoderInputs inputs_;
  const kernels::SampleRow* sample_rows_ = nullptr;
  const int64_t* destinations_ = nullptr;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_STEP_BATCH_H_
