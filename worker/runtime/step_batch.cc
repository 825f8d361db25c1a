#include "worker/runtime/step_batch.h"

#include <algorithm>
#include <memory>
#include <span>

#include "common/rounding.h"
#include "common/status.h"

namespace quire::worker {
namespace {

using kernels::BatchSequence;
using kernels::SampleRow;

// Suits every element type, and wide loads.
constexpr int64_t kAlignment = 16;

// An upload has room for the longest prompt and this many more words. The worst
// case, every slot started at once with all that it can hold, would pin
// hundreds of megabytes.
constexpr int64_t kSpareEdits = 1 << 18;

template <typename T>
int64_t ArrayBytes(int64_t count) {
  return RoundUp<int64_t>(count * sizeof(T), kAlignment);
}

int64_t MaxBytes(const StepLimits& limits, int64_t edits) {
  const int64_t tokens = limits.max_batch_tokens;
  const int64_t rows = 4 * ArrayBytes<int32_t>(tokens) +
                       ArrayBytes<int64_t>(limits.num_groups() * tokens);
  const int64_t outputs =
      ArrayBytes<int32_t>(tokens) + ArrayBytes<SampleRow>(tokens);
  const int64_t seqs = ArrayBytes<BatchSequence>(limits.max_seqs) +
                       2 * ArrayBytes<int32_t>(limits.max_seqs + 1);
  return rows + outputs + seqs + ArrayBytes<int64_t>(edits) +
         ArrayBytes<int32_t>(edits);
}

SampleRow ScoringRow(SlotId id, const Slot& slot, const SlotMemory& memory) {
  return {.history = memory.history(id),
          .prompt_length = slot.prompt_length,
          .score_only = true,
          .top_logprobs = slot.sampling.prompt_logprobs};
}

SampleRow SamplingRow(SlotId id, const Slot& slot, const SlotMemory& memory) {
  const SamplingParams& sampling = slot.sampling;
  return {.knobs = sampling.knobs,
          .history = memory.history(id),
          .prompt_length = slot.prompt_length,
          .top_logprobs = sampling.logprobs,
          .biases = memory.biases(id),
          .num_biases = static_cast<int32_t>(sampling.logit_bias.size()),
          .banned = memory.stop_tokens(id),
          .num_banned = static_cast<int32_t>(sampling.stop_tokens.size())};
}

}  // namespace

ChunkOutputs ChunkOutputs::Of(const Slot& slot, const Chunk& chunk) {
  ChunkOutputs outputs = {.sampled = chunk.yield == Yield::kTokens};
  if (slot.sampling.prompt_logprobs != kNoLogprobs) {
    // A row scores the token after its own. Within the prompt, the bounds meet.
    outputs.scored =
        std::clamp(slot.prompt_length - 1 - slot.progress.computed().lower, 0,
                   chunk.num_tokens);
  }
  return outputs;
}

StepShape StepShape::Of(const StepPlan& plan, const SlotTable& slots) {
  StepShape shape = {.seqs = static_cast<int32_t>(plan.chunks.size())};
  for (const Chunk& chunk : plan.chunks) {
    shape.tokens += chunk.num_tokens;
    shape.outputs += ChunkOutputs::Of(slots[chunk.slot], chunk).count();
  }
  return shape;
}

StepBatch::StepBatch(const SlotTable& slots, SlotMemory& memory,
                     kernels::Backend& backend)
    : slots_(slots),
      memory_(memory),
      backend_(backend),
      edits_per_upload_(
          std::min(memory.size(), slots.limits().max_model_len + kSpareEdits)),
      capacity_(MaxBytes(slots.limits(), edits_per_upload_)) {
  inputs_.groups.resize(slots.limits().num_groups());
}

absl::Status StepBatch::Allocate(bool samples) {
  QUIRE_ASSIGN_OR_RETURN(device_, backend_.Allocate(capacity_));
  if (samples) {
    QUIRE_ASSIGN_OR_RETURN(
        masks_, backend_.Allocate(MaskBytes(slots_.limits().max_chunks())));
  }
  return absl::OkStatus();
}

int64_t StepBatch::MaskBytes(int64_t count) const {
  return count * kernels::MaskWords(slots_.limits().vocab_size) *
         int64_t{sizeof(uint32_t)};
}

absl::Status StepBatch::Stage(const StepPlan& plan, const StepShape& shape,
                              std::byte* staging) {
  host_ = staging;
  used_ = 0;
  inputs_.num_tokens = shape.tokens;
  inputs_.num_outputs = shape.outputs;
  prepare_ = {.slots = memory_.view(),
              .num_tokens = shape.tokens,
              .num_seqs = shape.seqs,
              .num_outputs = shape.outputs,
              .block_size = slots_.limits().block_size,
              .num_groups = slots_.limits().num_groups(),
              .block_tables = memory_.tables(0),
              .group_stride = memory_.group_stride(),
              .table_stride = memory_.table_stride()};
  for (const SlotStart& start : plan.starts) {
    // Edits are applied in no order, so a start that this plan replaces again
    // must make none.
    if (start.generation == slots_[start.slot].generation) memory_.Start(start);
  }
  StageRows(plan);
  StageSequences(plan);
  StageGroups(plan);
  return Upload();
}

template <typename T>
StepBatch::Staged<T> StepBatch::Take(int64_t count, const T& padding) {
  const Staged<T> array = {reinterpret_cast<T*>(host_ + used_),
                           reinterpret_cast<T*>(device_.get() + used_)};
  used_ += ArrayBytes<T>(count);
  QUIRE_CHECK(used_ <= capacity_);
  std::uninitialized_fill_n(array.host, count, padding);
  return array;
}

void StepBatch::StageRows(const StepPlan& plan) {
  auto row_seqs = Take<int32_t>(inputs_.num_tokens, -1);
  auto rope_sets = Take<int32_t>(inputs_.num_tokens, 0);
  for (int32_t s = 0; s < std::ssize(plan.chunks); ++s) {
    const Chunk& chunk = plan.chunks[s];
    row_seqs.host = std::fill_n(row_seqs.host, chunk.num_tokens, s);
    rope_sets.host = std::fill_n(rope_sets.host, chunk.num_tokens,
                                 slots_[chunk.slot].long_rope ? 1 : 0);
  }
  prepare_.row_seqs = row_seqs.device;
  inputs_.rope_sets = rope_sets.device;
  inputs_.token_ids = prepare_.token_ids =
      Take<TokenId>(inputs_.num_tokens, 0).device;
  inputs_.positions = prepare_.positions =
      Take<int32_t>(inputs_.num_tokens, 0).device;
}

void StepBatch::StageSequences(const StepPlan& plan) {
  auto seqs = Take<BatchSequence>(prepare_.num_seqs, {});
  const auto rows = Take<int32_t>(inputs_.num_outputs, 0);
  const auto samples =
      Take<SampleRow>(inputs_.num_outputs, {.knobs = {.temperature = 0}});
  int32_t first_row = 0;
  int32_t output = 0;
  const uint32_t* mask = kernels::DataOf<uint32_t>(masks_);
  for (const Chunk& chunk : plan.chunks) {
    const Slot& slot = slots_[chunk.slot];
    const auto outputs = ChunkOutputs::Of(slot, chunk);
    for (int32_t i = 0; i < outputs.scored; ++i) {
      rows.host[output] = first_row + i;
      samples.host[output++] = ScoringRow(chunk.slot, slot, memory_);
    }
    *seqs.host++ = {.slot = chunk.slot,
                    .first_row = first_row,
                    .num_rows = chunk.num_tokens,
                    .output = outputs.sampled ? output : -1,
                    .min_tokens = slot.sampling.min_tokens};
    first_row += chunk.num_tokens;
    if (outputs.sampled) {
      rows.host[output] = first_row - 1;
      SampleRow& sample = samples.host[output++];
      sample = SamplingRow(chunk.slot, slot, memory_);
      if (slot.constrained && mask != nullptr) {
        sample.mask = mask;
        mask += kernels::MaskWords(slots_.limits().vocab_size);
      }
    }
  }
  prepare_.seqs = seqs.device;
  prepare_.sample_rows = samples.device;
  inputs_.output_rows = prepare_.output_rows = rows.device;
}

void StepBatch::StageGroups(const StepPlan& plan) {
  const StepLimits& limits = slots_.limits();
  const int32_t num_seqs = prepare_.num_seqs;
  const int64_t num_tokens = inputs_.num_tokens;
  const auto q_starts = Take<int32_t>(num_seqs + 1, 0);
  for (int32_t s = 0; s < num_seqs; ++s) {
    const bool padding = s >= std::ssize(plan.chunks);
    q_starts.host[s + 1] =
        q_starts.host[s] + (padding ? 1 : plan.chunks[s].num_tokens);
  }
  prepare_.kv_lens = Take<int32_t>(num_seqs, 0).device;
  prepare_.cache_slots =
      Take<int64_t>(limits.num_groups() * num_tokens, -1).device;

  for (int32_t group = 0; group < limits.num_groups(); ++group) {
    int32_t s = 0;
    for (const Chunk& chunk : plan.chunks) {
      const Slot& slot = slots_[chunk.slot];
      const std::span table(slot.block_tables[group]);
      // Entries behind a window are skipped, so that they cost a step nothing.
      memory_.SetTable(
          group, s++,
          table.first(DivideUp(slot.EndOf(chunk), limits.block_size)),
          limits.FirstBlockSeen(group, slot.progress.computed().lower));
    }
    inputs_.groups[group] = {
        .cache_slots = prepare_.cache_slots + group * num_tokens,
        .batch = {.num_seqs = num_seqs,
                  .q_starts = q_starts.device,
                  .kv_lens = prepare_.kv_lens,
                  .block_tables = memory_.tables(group),
                  .block_table_stride = memory_.table_stride(),
                  .only_decodes = num_tokens == num_seqs}};
  }
}

// The edits come last, where their number moves no other array.
absl::Status StepBatch::Upload() {
  const SlotMemory::Edits& edits = memory_.edits();
  const int64_t total = std::ssize(edits.values);
  const int64_t arrays_end = used_;
  int64_t done = 0;
  do {
    if (done > 0) QUIRE_RETURN_IF_ERROR(backend_.Wait());
    const int64_t count = std::min(total - done, edits_per_upload_);
    used_ = arrays_end;
    const auto indices = Take<int64_t>(count, 0);
    const auto values = Take<int32_t>(count, 0);
    std::copy_n(edits.indices.begin() + done, count, indices.host);
    std::copy_n(edits.values.begin() + done, count, values.host);
    backend_.Upload(host_, used_, device_.get());
    backend_.Scatter({.count = static_cast<int32_t>(count),
                      .values = values.device,
                      .indices = indices.device,
                      .to = memory_.words()});
    done += count;
  } while (done < total);
  memory_.ClearEdits();
  return absl::OkStatus();
}

}  // namespace quire::worker
