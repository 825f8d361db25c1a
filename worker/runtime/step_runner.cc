#include "worker/runtime/step_runner.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/status.h"
#include "kernels/collective/host_collective.h"

namespace quire::worker {
namespace {

// With more, a draw could be due while the step before it is unfinished.
static_assert(kMaxStepsInFlight == 2);

// Graphs have 1, 2, 4, 8, 16, 24 and 32 rows, then four sizes to each doubling.
int32_t NextGraphRows(int32_t rows) {
  if (rows < 8) return std::max(1, 2 * rows);
  const auto octave = std::bit_floor(static_cast<uint32_t>(rows));
  return rows + std::max(8, static_cast<int32_t>(octave / 4));
}

int32_t BiasedOutputs(const Weights& weights) {
  int32_t max_rows = 0;
  for (const LayerWeights& layer : weights.layers) {
    for (const Linear* linear :
         {&layer.qkv, &layer.latent.query_up, &layer.mlp_in}) {
      if (linear->bias != nullptr)
        max_rows = std::max(max_rows, linear->matrix.rows);
    }
  }
  return max_rows;
}

}  // namespace

kernels::OperandLimits OperandLimitsOf(const EpochOptions& options,
                                       const Model& model) {
  const StepLimits& limits = options.limits;
  const int32_t q_heads = model.shard.q_heads.count;
  const LatentConfig& latent = model.config.latent;
  return {.tokens = limits.max_batch_tokens,
          .matmul_inputs = std::max(
              {model.config.hidden_size, q_heads * model.config.head_dim,
               q_heads * latent.value_dim, latent.key_dim, latent.query_rank,
               model.shard.mlp.count, model.shard.expert_columns.count}),
          .vocab_size = model.config.vocab_size,
          .sample_rows = std::min(options.logit_rows, limits.max_batch_tokens),
          .biased_outputs = BiasedOutputs(model.weights),
          .seqs = limits.max_chunks(),
          .kv_len = limits.max_model_len,
          .q_heads = q_heads,
          .kv = options.kv.groups.front().shape,
          .attention_plans = limits.num_groups(),
          .experts = ExpertLimitsOf(model.config, model.shard)};
}

absl::StatusOr<std::unique_ptr<StepRunner>> StepRunner::Create(
    const EpochOptions& options, const Model& model, kernels::Backend& backend,
    kernels::Collective& collective) {
  QUIRE_ASSIGN_OR_RETURN(auto runner,
                         Build(options, model, backend, collective));
  absl::Status warm = runner->WarmUp();
  if (warm.ok() && options.warm_up_largest_step)
    warm = runner->RunLargestStep();
  QUIRE_RETURN_IF_ERROR(WithContext(warm, "warm-up"));
  QUIRE_RETURN_IF_ERROR(WithContext(
      runner->CaptureGraphs(
          std::min(options.graph_rows, runner->slots_.limits().max_chunks())),
      "capturing graphs (--no-cuda-graphs does without)"));
  // What the warm-up saturated says nothing about any request.
  QUIRE_RETURN_IF_ERROR(runner->pool_.ClearSaturated(backend));
  runner->last_finish_ = Clock::now();
  return runner;
}

absl::StatusOr<int64_t> StepRunner::FreeBytesAfterLargestStep(
    EpochOptions options, const Model& model, kernels::Backend& backend) {
  options.limits.num_blocks = 1;
  const auto alone = kernels::MakeSoloCollective();
  QUIRE_ASSIGN_OR_RETURN(const auto runner,
                         Build(options, model, backend, *alone));
  QUIRE_RETURN_IF_ERROR(runner->RunLargestStep());
  return backend.FreeBytes();
}

absl::StatusOr<std::unique_ptr<StepRunner>> StepRunner::Build(
    const EpochOptions& options, const Model& model, kernels::Backend& backend,
    kernels::Collective& collective) {
  const StepLimits& limits = options.limits;
  QUIRE_ASSIGN_OR_RETURN(auto decoder,
                         Decoder::Create(model, OperandLimitsOf(options, model),
                                         backend, collective));
  QUIRE_ASSIGN_OR_RETURN(
      auto pool, KvPool::Create(options.kv, limits.num_blocks, backend));
  QUIRE_ASSIGN_OR_RETURN(auto slot_memory, SlotMemory::Create(limits, backend));
  std::unique_ptr<StepRunner> runner(new StepRunner(
      options, model.shard.rank == 0, backend, collective, std::move(decoder),
      std::move(pool), std::move(slot_memory)));
  QUIRE_RETURN_IF_ERROR(runner->Allocate());
  return runner;
}

StepRunner::StepRunner(const EpochOptions& options, bool samples,
                       kernels::Backend& backend,
                       kernels::Collective& collective, Decoder decoder,
                       KvPool pool, SlotMemory slot_memory)
    : epoch_(options.epoch),
      samples_(samples),
      not_finite_error_(NotFiniteError(options.product_dtype,
                                       options.kv.groups.front().shape.dtype)),
      backend_(backend),
      collective_(collective),
      decoder_(std::move(decoder)),
      pool_(std::move(pool)),
      slots_(options.limits),
      slot_memory_(std::move(slot_memory)),
      batch_(slots_, slot_memory_, backend),
      masks_(options.masks, slots_, backend.host_threads()) {}

StepRunner::~StepRunner() { backend_.Wait().IgnoreError(); }

absl::Status StepRunner::Allocate() {
  const int64_t bytes = SampledOutputs::Bytes(slots_.limits().max_batch_tokens);
  QUIRE_ASSIGN_OR_RETURN(outputs_, backend_.Allocate(bytes));
  for (InFlightStep& step : in_flight_) {
    QUIRE_ASSIGN_OR_RETURN(step.upload,
                           backend_.AllocateStaging(batch_.staging_bytes()));
    QUIRE_ASSIGN_OR_RETURN(step.download, backend_.AllocateStaging(bytes));
    if (pool_.saturated() != nullptr) {
      QUIRE_ASSIGN_OR_RETURN(step.saturated,
                             backend_.AllocateStaging(sizeof(uint64_t)));
    }
    QUIRE_ASSIGN_OR_RETURN(step.end, backend_.NewEvent());
  }
  if (samples_) {
    QUIRE_ASSIGN_OR_RETURN(mask_staging_,
                           backend_.AllocateStaging(
                               batch_.MaskBytes(slots_.limits().max_chunks())));
  }
  return batch_.Allocate(samples_);
}

// One token passes through every operation and collective, and touches one
// block. The groups can share it, as each layer reads only what it just wrote.
absl::Status StepRunner::WarmUp() {
  StepPlan plan = {.starts = {{.tokens = {0}, .prompt_length = 1}},
                   .chunks = {{.num_tokens = 1}}};
  for (int32_t g = 0; g < slots_.limits().num_groups(); ++g) {
    plan.block_edits.push_back({.group = g, .block = 0});
  }
  QUIRE_RETURN_IF_ERROR(Submit(plan, in_flight_[0]));
  slots_.Clear();
  return backend_.Wait();
}

absl::Status StepRunner::CaptureGraphs(int32_t max_rows) {
  for (int32_t rows = 0; rows < max_rows;) {
    rows = std::min(NextGraphRows(rows), max_rows);
    QUIRE_RETURN_IF_ERROR(RunDummyStep(StepShape::Decodes(rows)));
    QUIRE_ASSIGN_OR_RETURN(graphs_[rows].whole,
                           backend_.Capture([this] { return Compute(); }));
    QUIRE_ASSIGN_OR_RETURN(graphs_[rows].forward,
                           backend_.Capture([this] { return Forward(); }));
  }
  return absl::OkStatus();
}

absl::Status StepRunner::RunLargestStep() {
  const StepLimits& limits = slots_.limits();
  return RunDummyStep({.tokens = limits.max_batch_tokens,
                       .seqs = limits.max_chunks(),
                       .outputs = limits.max_chunks()});
}

// Runs a step that is all padding.
absl::Status StepRunner::RunDummyStep(const StepShape& shape) {
  QUIRE_RETURN_IF_ERROR(batch_.Stage({}, shape, in_flight_[0].upload.get()));
  QUIRE_RETURN_IF_ERROR(Compute());
  return backend_.Wait();
}

absl::Status StepRunner::Launch(const StepPlan& plan) {
  QUIRE_CHECK(in_flight() < kMaxStepsInFlight);
  if (plan.epoch != epoch_ || plan.step != launched_) {
    return InvalidArgument(
        "expected step {} of epoch {}, and got step {} of epoch {}", launched_,
        epoch_, plan.step, plan.epoch);
  }
  if (undrawn_ != nullptr) QUIRE_RETURN_IF_ERROR(SubmitMaskedDraw());
  InFlightStep& step = in_flight_[launched_++ % kMaxStepsInFlight];
  step.launched = Clock::now();
  backend_.BeginRange("step");
  absl::Status status = Submit(plan, step);
  backend_.EndRange();
  return status;
}

absl::Status StepRunner::Submit(const StepPlan& plan, InFlightStep& step) {
  QUIRE_RETURN_IF_ERROR(WithContext(slots_.Begin(plan), "bad plan"));
  if (samples_) {
    QUIRE_RETURN_IF_ERROR(
        WithContext(masks_.Begin(plan, step.masked_draws), "bad plan"));
  }
  // Every rank splits such a step, as NCCL wants a call in all graphs or none.
  const bool masked = std::ranges::any_of(plan.chunks, [&](const Chunk& chunk) {
    return slots_[chunk.slot].DrawsUnderMask(chunk);
  });
  StepShape shape = StepShape::Of(plan, slots_);
  const auto graph = shape == StepShape::Decodes(shape.seqs)
                         ? graphs_.lower_bound(shape.seqs)
                         : graphs_.end();
  if (graph != graphs_.end()) shape = StepShape::Decodes(graph->first);

  QUIRE_RETURN_IF_ERROR(batch_.Stage(plan, shape, step.upload.get()));
  if (graph != graphs_.end()) {
    (masked ? graph->second.forward : graph->second.whole)->Launch();
    ++graph_steps_;
  } else {
    QUIRE_RETURN_IF_ERROR(masked ? Forward() : Compute());
  }
  step.num_outputs = shape.outputs;
  if (masked) {
    undrawn_ = &step;
  } else {
    SubmitEnd(step);
  }
  if (samples_) step.results.Expect(plan, slots_);
  slots_.Commit(plan);
  return absl::OkStatus();
}

// Its step must be the only one in flight.
absl::Status StepRunner::SubmitMaskedDraw() {
  InFlightStep& step = *std::exchange(undrawn_, nullptr);
  if (samples_) {
    masks_.Fill(step.masked_draws, kernels::DataOf<uint32_t>(mask_staging_));
    backend_.Upload(mask_staging_.get(),
                    batch_.MaskBytes(step.masked_draws.size()), batch_.masks());
  }
  QUIRE_RETURN_IF_ERROR(DrawAndAdvance());
  SubmitEnd(step);
  return absl::OkStatus();
}

void StepRunner::SubmitEnd(InFlightStep& step) {
  if (samples_ && step.num_outputs > 0) {
    backend_.Download(outputs_.get(), SampledOutputs::Bytes(step.num_outputs),
                      step.download.get());
  }
  if (step.saturated) {
    backend_.Download(pool_.saturated(), sizeof(uint64_t),
                      step.saturated.get());
  }
  step.end->Record();
}

// Runs the staged step, from the slots' tokens to the slots' next tokens.
absl::Status StepRunner::Compute() {
  QUIRE_RETURN_IF_ERROR(Forward());
  return DrawAndAdvance();
}

absl::Status StepRunner::Forward() {
  backend_.PrepareBatch(batch_.prepare());
  return decoder_.Forward(batch_.inputs(), pool_.caches());
}

absl::Status StepRunner::DrawAndAdvance() {
  const kernels::PrepareBatchParams& batch = batch_.prepare();
  if (batch.num_outputs > 0) QUIRE_RETURN_IF_ERROR(Draw());
  backend_.AdvanceSlots(
      {.slots = batch.slots,
       .num_seqs = batch.num_seqs,
       .seqs = batch.seqs,
       .drawn = SampledOutputs::At(outputs_.get(), batch.num_outputs).tokens});
  return absl::OkStatus();
}

// Rank 0 alone draws, so that ranks cannot drift apart.
absl::Status StepRunner::Draw() {
  const int32_t outputs = batch_.inputs().num_outputs;
  const auto [tokens, reports] = SampledOutputs::At(outputs_.get(), outputs);
  for (int32_t first = 0; first < outputs; first += decoder_.logit_rows()) {
    const int32_t count = std::min(outputs - first, decoder_.logit_rows());
    QUIRE_ASSIGN_OR_RETURN(const auto logits, decoder_.Logits(first, count));
    if (!samples_) continue;
    backend_.Sample({.logits = logits,
                     .rows = batch_.sample_rows() + first,
                     .tokens = tokens + first,
                     .reports = reports + first});
  }
  return collective_.Broadcast(tokens, outputs * sizeof(TokenId));
}

absl::StatusOr<std::optional<StepResult>> StepRunner::TakeResult() {
  if (in_flight() == 0) return std::nullopt;
  InFlightStep& step = in_flight_[taken_ % kMaxStepsInFlight];
  if (&step == undrawn_) QUIRE_RETURN_IF_ERROR(SubmitMaskedDraw());
  QUIRE_ASSIGN_OR_RETURN(const bool finished, step.end->Query());
  if (!finished) return std::nullopt;

  // A step that was launched early began when the one before it finished.
  const auto began = std::max(step.launched, last_finish_);
  const auto now = Clock::now();
  constexpr std::chrono::microseconds kMicro(1);
  StepResult result = {
      .epoch = epoch_,
      .step = taken_++,
      .slots = step.results.Read(
          SampledOutputs::At(step.download.get(), step.num_outputs),
          not_finite_error_),
      .idle_micros = (began - last_finish_) / kMicro,
      .busy_micros = (now - began) / kMicro};
  masks_.Finish(step.masked_draws, result.slots);
  last_finish_ = now;
  if (step.saturated) saturated_ = *kernels::DataOf<uint64_t>(step.saturated);
  return result;
}

uint64_t StepRunner::TakeSaturatedKv() {
  return saturated_ - std::exchange(saturated_taken_, saturated_);
}

}  // namespace quire::worker
