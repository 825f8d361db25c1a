#ifndef QUIRE_WORKER_RUNTIME_STEP_RUNNER_H_
#define QUIRE_WORKER_RUNTIME_STEP_RUNNER_H_

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/step/plan.h"
#include "kernels/backend.h"
#include "kernels/collective/collective.h"
#include "worker/model/forward/decoder.h"
#include "worker/runtime/kv_pool.h"
#include "worker/runtime/masks/mask_table.h"
#include "worker/runtime/result_builder.h"
#include "worker/runtime/slot_memory.h"
#include "worker/runtime/slot_table.h"
#include "worker/runtime/step_batch.h"

namespace quire::worker {

struct EpochOptions {
  uint64_t epoch = 0;
  StepLimits limits;
  KvLayout kv;  // Its groups are those of `limits`.
  kernels::DType product_dtype = kernels::DType::kF32;  // For errors to name.
  // Bounds the logits' memory, which is a vocabulary per row. A step with more
  // outputs reads the head's weights more than once.
  int32_t logit_rows = 64;
  // Decode steps of up to this many sequences launch a graph.
  int32_t graph_rows = 0;
  // For a collective that prepares each size of message when it first meets it.
  bool warm_up_largest_step = false;
  MaskOptions masks;
};

kernels::OperandLimits OperandLimitsOf(const EpochOptions& options,
                                       const Model& model);

// Runs one epoch's plans on one rank, and owns all that lasts for the epoch:
// the KV pool, the slots, the activations and the graphs. It knows no socket.
// Once created, it allocates no back-end memory. An error ends the epoch.
//
// A mask depends on the token before it. So a step that has masks is launched
// in two parts: its forward pass at once, and its draw once the result of the
// step before has been taken. The device runs the former while the host
// computes the masks.
class StepRunner {
 public:
  // Ends with warm-up steps, so every rank calls it together. The references
  // must outlive the runner.
  static absl::StatusOr<std::unique_ptr<StepRunner>> Create(
      const EpochOptions& options, const Model& model,
      kernels::Backend& backend, kernels::Collective& collective);

  // Returns what the back end has free while a runner with a pool of one block
  // is alive and has run its largest step. The rank does this alone.
  static absl::StatusOr<int64_t> FreeBytesAfterLargestStep(
      EpochOptions options, const Model& model, kernels::Backend& backend);

  // Waits for the steps in flight, which an aborted collective cuts short.
  ~StepRunner();

  // Hands a step to the back end, behind any that has not finished. Fewer than
  // kMaxStepsInFlight must be in flight. A plan that is out of order or out of
  // bounds is refused before it touches memory.
  absl::Status Launch(const StepPlan& plan);

  // Returns the result of the oldest step in flight, if it has finished. It
  // does not wait for the back end. Only rank 0's result has slots.
  absl::StatusOr<std::optional<StepResult>> TakeResult();

  // For the masks that results have reported as late.
  bool owes_masks() const { return masks_.owes_masks(); }
  std::vector<ConstrainedChoice> TakeReadyMasks() { return masks_.TakeReady(); }

  // How many elements of K and V were beyond the range of the cache's type, in
  // the steps whose results have been taken since the last call.
  uint64_t TakeSaturatedKv();

  int in_flight() const { return static_cast<int>(launched_ - taken_); }
  int64_t num_graphs() const { return std::ssize(graphs_); }
  int64_t graph_steps() const { return graph_steps_; }
  const KvPool& pool() const { return pool_; }

 private:
  using Clock = std::chrono::steady_clock;

  // What the host keeps for a step until its result is taken.
  struct InFlightStep {
    kernels::Buffer upload;
    kernels::Buffer download;
    kernels::Buffer saturated;  // The pool's count, if it has one.
    std::unique_ptr<kernels::Event> end;
    int32_t num_outputs = 0;  // Padding included.
    ResultBuilder results;
    MaskTable::Draws masked_draws;
    Clock::time_point launched;
  };

  struct DecodeGraphs {
    std::unique_ptr<kernels::Graph> whole;
    std::unique_ptr<kernels::Graph> forward;  // For a step that has masks.
  };

  StepRunner(const EpochOptions& options, bool samples,
             kernels::Backend& backend, kernels::Collective& collective,
             Decoder decoder, KvPool pool, SlotMemory slot_memory);

  static absl::StatusOr<std::unique_ptr<StepRunner>> Build(
      const EpochOptions& options, const Model& model,
      kernels::Backend& backend, kernels::Collective& collective);
  absl::Status Allocate();
  absl::Status WarmUp();
  absl::Status RunLargestStep();
  absl::Status CaptureGraphs(int32_t max_rows);
  absl::Status RunDummyStep(const StepShape& shape);

  absl::Status Submit(const StepPlan& plan, InFlightStep& step);
  absl::Status SubmitMaskedDraw();
  void SubmitEnd(InFlightStep& step);
  absl::Status Compute();
  absl::Status Forward();
  absl::Status DrawAndAdvance();
  absl::Status Draw();

  const uint64_t epoch_;
  const bool samples_;  // Whether this is rank 0.
  const std::string not_finite_error_;
  kernels::Backend& backend_;
  kernels::Collective& collective_;
  Decoder decoder_;
  KvPool pool_;
  SlotTable slots_;
  SlotMemory slot_memory_;
  StepBatch batch_;
  MaskTable masks_;
  // One serves, as a step's masks are written after the step before has ended.
  kernels::Buffer mask_staging_;
  kernels::Buffer outputs_;                 // SampledOutputs.
  std::map<int32_t, DecodeGraphs> graphs_;  // By rows.

  std::array<InFlightStep, kMaxStepsInFlight> in_flight_;  // A ring.
  InFlightStep* undrawn_ = nullptr;  // The newest, if it awaits its masks.
  uint64_t launched_ = 0;
  uint64_t taken_ = 0;
  int64_t graph_steps_ = 0;
  // The pool's count at the last result, and at the last TakeSaturatedKv().
  uint64_t saturated_ = 0;
  uint64_t saturated_taken_ = 0;
  Clock::time_point last_finish_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_STEP_RUNNER_H_
