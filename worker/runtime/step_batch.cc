#include "worker/runtime/step_batch.h"

#include <algorithm>
#include <memory>
#include <span>

#include "common/rounding.h"
#include "common/status.h"

namespace quire::worker {
namespace {

using kernels::SampleRow;

// Suits every element type, and wide loads.
constexpr int64_t kAlignment = 16;

// An upload has room for the longest prompt and this many more words. The worst
// case, every slot seated at once with all that it can hold, would pin hundreds
// of megabytes.
constexpr int64_t kSpareEdits = 1 << 18;

template <typename T>
int64_t ArrayBytes(int64_t count) {
  return RoundUp<int64_t>(count * sizeof(T), kAlignment);
}

int64_t MaxBytes(const StepLimits& limits, int64_t edits) {
  const int64_t tokens = limits.max_batch_tokens;
  const int64_t inputs =
      ArrayBytes<int64_t>(tokens) + 3 * ArrayBytes<int32_t>(tokens);
  const int64_t outputs = ArrayBytes<int64_t>(tokens) +
                          ArrayBytes<int32_t>(tokens) +
                          ArrayBytes<SampleRow>(tokens);
  const int64_t lengths = 2 * ArrayBytes<int32_t>(limits.max_seqs + 1);
  const int64_t cache_slots =
      std::ssize(limits.group_windows) * ArrayBytes<int64_t>(tokens);
  return inputs + outputs + lengths + cache_slots + ArrayBytes<int64_t>(edits) +
         ArrayBytes<int32_t>(edits);
}

SampleRow ScoringRow(SlotId id, const Slot& slot, int32_t position,
                     const SlotMemory& memory) {
  return {.history = memory.history(id),
          .length = position,
          .prompt_length = position,
          .score_only = true,
          .top_logprobs = slot.sampling.prompt_logprobs};
}

SampleRow SamplingRow(SlotId id, const Slot& slot, const SlotMemory& memory) {
  const SamplingParams& sampling = slot.sampling;
  SampleRow row = {
      .knobs = sampling.knobs,
      .history = memory.history(id),
      .length = slot.known_tokens,
      .prompt_length = slot.prompt_length,
      .top_logprobs = sampling.logprobs,
      .biases = memory.biases(id),
      .num_biases = static_cast<int32_t>(sampling.logit_bias.size())};
  if (slot.known_tokens - slot.prompt_length < sampling.min_tokens) {
    row.banned = memory.stop_tokens(id);
    row.num_banned = static_cast<int32_t>(sampling.stop_tokens.size());
  }
  return row;
}

}  // namespace

ChunkOutputs ChunkOutputs::Of(const Slot& slot, int32_t num_tokens) {
  ChunkOutputs outputs = {.sampled = slot.CaughtUpBy(num_tokens)};
  if (slot.sampling.prompt_logprobs != kNoLogprobs) {
    // A row scores the token after its own.
    outputs.scored = std::clamp(slot.prompt_length - 1 - slot.computed_tokens,
                                0, num_tokens);
  }
  return outputs;
}

StepShape StepShape::Of(const StepPlan& plan, const SlotTable& slots) {
  StepShape shape = {.seqs = static_cast<int32_t>(plan.chunks.size())};
  for (const Chunk& chunk : plan.chunks) {
    shape.tokens += chunk.num_tokens;
    shape.outputs +=
        ChunkOutputs::Of(slots[chunk.slot], chunk.num_tokens).count();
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
  inputs_.groups.resize(slots.limits().group_windows.size());
}

absl::Status StepBatch::Allocate() {
  QUIRE_ASSIGN_OR_RETURN(device_, backend_.Allocate(capacity_));
  return absl::OkStatus();
}

absl::Status StepBatch::Stage(const StepPlan& plan, const StepShape& shape,
                              std::byte* staging) {
  host_ = staging;
  used_ = 0;
  inputs_.num_tokens = shape.tokens;
  inputs_.num_outputs = shape.outputs;
  for (const SlotStart& start : plan.starts) {
    // Edits have no order, so a tenant that was replaced at once makes none.
    if (start.generation == slots_[start.slot].generation) memory_.Seat(start);
  }
  StageTokens(plan);
  StageOutputs(plan);
  const kernels::AttentionBatch batch = StageLengths(plan, shape);
  for (int32_t group = 0; group < std::ssize(inputs_.groups); ++group) {
    inputs_.groups[group] = StageGroup(plan, group, batch);
  }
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

void StepBatch::StageTokens(const StepPlan& plan) {
  const auto ids = Take<TokenId>(inputs_.num_tokens, 0);
  auto sources = Take<int64_t>(inputs_.num_tokens, -1);
  auto positions = Take<int32_t>(inputs_.num_tokens, 0);
  auto rope_sets = Take<int32_t>(inputs_.num_tokens, 0);
  for (const Chunk& chunk : plan.chunks) {
    const Slot& slot = slots_[chunk.slot];
    const int32_t first = slot.computed_tokens;
    for (int32_t p = first; p < first + chunk.num_tokens; ++p) {
      *sources.host++ = memory_.IndexOf(chunk.slot, p);
      *positions.host++ = p;
      *rope_sets.host++ = slot.long_rope ? 1 : 0;
    }
  }
  inputs_.token_ids = ids.device;
  inputs_.positions = positions.device;
  inputs_.rope_sets = rope_sets.device;
  token_fetch_ = {.count = inputs_.num_tokens,
                  .from = memory_.words(),
                  .from_indices = sources.device,
                  .to = ids.device};
}

void StepBatch::StageOutputs(const StepPlan& plan) {
  auto rows = Take<int32_t>(inputs_.num_outputs, 0);
  auto destinations = Take<int64_t>(inputs_.num_outputs, -1);
  auto samples =
      Take<SampleRow>(inputs_.num_outputs, {.knobs = {.temperature = 0}});
  int32_t first_row = 0;
  for (const Chunk& chunk : plan.chunks) {
    const Slot& slot = slots_[chunk.slot];
    const auto outputs = ChunkOutputs::Of(slot, chunk.num_tokens);
    for (int32_t i = 0; i < outputs.scored; ++i) {
      *rows.host++ = first_row + i;
      *destinations.host++ = -1;
      *samples.host++ =
          ScoringRow(chunk.slot, slot, slot.computed_tokens + i + 1, memory_);
    }
    first_row += chunk.num_tokens;
    if (outputs.sampled) {
      *rows.host++ = first_row - 1;
      *destinations.host++ = memory_.IndexOf(chunk.slot, slot.known_tokens);
      *samples.host++ = SamplingRow(chunk.slot, slot, memory_);
    }
  }
  inputs_.output_rows = rows.device;
  destinations_ = destinations.device;
  sample_rows_ = samples.device;
}

// Returns all of the batch but its block tables.
kernels::AttentionBatch StepBatch::StageLengths(const StepPlan& plan,
                                                const StepShape& shape) {
  const auto q_starts = Take<int32_t>(shape.seqs + 1, 0);
  const auto kv_lens = Take<int32_t>(shape.seqs, 0);
  for (int32_t s = 0; s < shape.seqs; ++s) {
    int32_t rows = 1;
    if (s < std::ssize(plan.chunks)) {
      rows = plan.chunks[s].num_tokens;
      kv_lens.host[s] = slots_[plan.chunks[s].slot].computed_tokens + rows;
    }
    q_starts.host[s + 1] = q_starts.host[s] + rows;
  }
  return {.num_seqs = shape.seqs,
          .q_starts = q_starts.device,
          .kv_lens = kv_lens.device,
          .block_table_stride = memory_.table_stride(),
          .only_decodes = shape.tokens == shape.seqs};
}

GroupInputs StepBatch::StageGroup(const StepPlan& plan, int32_t group,
                                  kernels::AttentionBatch batch) {
  const int64_t block_size = slots_.limits().block_size;
  auto cache_slots = Take<int64_t>(inputs_.num_tokens, -1);
  int32_t row = 0;
  for (const Chunk& chunk : plan.chunks) {
    const Slot& slot = slots_[chunk.slot];
    const std::span table(slot.block_tables[group]);
    const int64_t end = slot.computed_tokens + chunk.num_tokens;
    for (int64_t p = slot.computed_tokens; p < end; ++p) {
      *cache_slots.host++ = table[p / block_size] * block_size + p % block_size;
    }
    // So a window's table costs a step the same however long the sequence is.
    memory_.SetTable(
        group, row++, table.first(DivideUp(end, block_size)),
        slots_.limits().FirstBlockSeen(group, slot.computed_tokens));
  }
  batch.block_tables = memory_.tables(group);
  return {.cache_slots = cache_slots.device, .batch = batch};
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
    backend_.CopyTokens({.count = static_cast<int32_t>(count),
                         .from = values.device,
                         .to = memory_.words(),
                         .to_indices = indices.device});
    done += count;
  } while (done < total);
  memory_.ClearEdits();
  return absl::OkStatus();
}

}  // namespace quire::worker
