#ifndef QUIRE_WORKER_RUNTIME_STEP_BATCH_H_
#define QUIRE_WORKER_RUNTIME_STEP_BATCH_H_

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "common/step/plan.h"
#include "kernels/backend.h"
#include "worker/model/forward/decoder_inputs.h"
#include "worker/runtime/slot_memory.h"
#include "worker/runtime/slot_table.h"

namespace quire::worker {

// The rows of one chunk that need logits. Among a step's outputs they are
// adjacent: first those that score a prompt token, then any that samples.
struct ChunkOutputs {
  static ChunkOutputs Of(const Slot& slot, const Chunk& chunk);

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

// Turns a plan into the flat arrays that kernels read, with one upload. The
// host stages only what the plan itself says. Positions, and all that follows
// from them, are left to the back end's PrepareBatch.
//
// All its pointers are into back-end memory, and depend on the shape alone, so
// that a graph of one step serves every step of that shape.
class StepBatch {
 public:
  // The references must outlive it.
  StepBatch(const SlotTable& slots, SlotMemory& memory,
            kernels::Backend& backend);

  // Makes room for the largest step. Only a rank that `samples` needs masks.
  absl::Status Allocate(bool samples);
  int64_t staging_bytes() const { return capacity_; }

  // Uploads the step's arrays and applies its edits to the slots' memory. The
  // SlotTable must have begun the plan. Where `shape` is larger than the plan's
  // own, the rest is padding, which neither reads nor writes any KV or history.
  //
  // `staging` is in use until the upload has taken effect. It waits for the
  // back end only if the edits are too many for one upload.
  absl::Status Stage(const StepPlan& plan, const StepShape& shape,
                     std::byte* staging);

  // Completes inputs() and sample_rows(), which are not valid before it runs.
  const kernels::PrepareBatchParams& prepare() const { return prepare_; }
  const DecoderInputs& inputs() const { return inputs_; }
  // One for each output.
  const kernels::SampleRow* sample_rows() const { return prepare_.sample_rows; }
  // The masks of the rows that have one, in order, for the caller to upload.
  void* masks() const { return masks_.get(); }
  int64_t MaskBytes(int64_t count) const;

 private:
  // An array, as the host fills it and as the back end will see it.
  template <typename T>
  struct Staged {
    T* host;
    T* device;
  };

  // Takes the next array of the upload, and fills it with `padding`.
  template <typename T>
  Staged<T> Take(int64_t count, const T& padding);

  void StageRows(const StepPlan& plan);
  void StageSequences(const StepPlan& plan);
  void StageGroups(const StepPlan& plan);
  absl::Status Upload();

  const SlotTable& slots_;
  SlotMemory& memory_;
  kernels::Backend& backend_;
  const int64_t edits_per_upload_;
  const int64_t capacity_;

  kernels::Buffer masks_;
  kernels::Buffer device_;
  std::byte* host_ = nullptr;  // A copy of the first `used_` bytes of it.
  int64_t used_ = 0;

  kernels::PrepareBatchParams prepare_;
  DecoderInputs inputs_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_STEP_BATCH_H_
