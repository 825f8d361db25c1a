#include "worker/runtime/slot_table.h"

#include <algorithm>
#include <limits>
#include <set>
#include <string_view>
#include <utility>

#include "common/rounding.h"
#include "common/status.h"

namespace quire::worker {
namespace {

absl::Status CheckRange(std::string_view what, int64_t value, int64_t low,
                        int64_t high) {
  if (value >= low && value <= high) return absl::OkStatus();
  return InvalidArgument("{} is {}, outside {} to {}", what, value, low, high);
}

constexpr int32_t kMaxInteger = std::numeric_limits<int32_t>::max();
constexpr float kMaxFloat = std::numeric_limits<float>::max();

// NaN is in no range.
absl::Status CheckFloat(std::string_view what, float value,
                        float low = -kMaxFloat, float high = kMaxFloat) {
  if (value >= low && value <= high) return absl::OkStatus();
  return InvalidArgument("{} is {}, outside {} to {}", what, value, low, high);
}

absl::Status CheckKnobs(const SamplingKnobs& knobs) {
  absl::Status status =
      CheckFloat("repetition_penalty", knobs.repetition_penalty,
                 std::numeric_limits<float>::denorm_min());
  status.Update(CheckFloat("presence_penalty", knobs.presence_penalty));
  status.Update(CheckFloat("frequency_penalty", knobs.frequency_penalty));
  status.Update(CheckFloat("temperature", knobs.temperature, 0));
  status.Update(CheckRange("top_k", knobs.top_k, 0, kMaxInteger));
  status.Update(CheckFloat("top_p", knobs.top_p, 0, 1));
  status.Update(CheckFloat("min_p", knobs.min_p, 0, 1));
  status.Update(CheckRange("choice_index", knobs.choice_index, 0, kMaxInteger));
  return status;
}

// A GPU applies biases all at once, so two for one token would race.
absl::Status CheckBiases(const std::vector<LogitBias>& biases,
                         int32_t vocab_size) {
  std::vector<bool> seen(biases.empty() ? 0 : vocab_size);
  for (const LogitBias& bias : biases) {
    QUIRE_RETURN_IF_ERROR(
        CheckRange("a biased token", bias.token, 0, vocab_size - 1));
    QUIRE_RETURN_IF_ERROR(CheckFloat("a bias", bias.bias));
    if (seen[bias.token]) {
      return InvalidArgument("token {} has two biases", bias.token);
    }
    seen[bias.token] = true;
  }
  return absl::OkStatus();
}

absl::Status CheckTokens(std::string_view what,
                         const std::vector<TokenId>& tokens,
                         int32_t vocab_size) {
  for (const TokenId token : tokens) {
    QUIRE_RETURN_IF_ERROR(CheckRange(what, token, 0, vocab_size - 1));
  }
  return absl::OkStatus();
}

absl::Status CheckSampling(const SamplingParams& sampling,
                           const StepLimits& limits) {
  const int32_t vocab_size = limits.vocab_size;
  QUIRE_RETURN_IF_ERROR(CheckRange("the number of biases",
                                   std::ssize(sampling.logit_bias), 0,
                                   limits.max_biases()));
  QUIRE_RETURN_IF_ERROR(CheckRange("the number of stop tokens",
                                   std::ssize(sampling.stop_tokens), 0,
                                   kMaxStopTokens));
  QUIRE_RETURN_IF_ERROR(CheckKnobs(sampling.knobs));
  QUIRE_RETURN_IF_ERROR(CheckBiases(sampling.logit_bias, vocab_size));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("min_tokens", sampling.min_tokens, 0, kMaxInteger));
  QUIRE_RETURN_IF_ERROR(
      CheckTokens("a stop token", sampling.stop_tokens, vocab_size));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("logprobs", sampling.logprobs, kNoLogprobs, kMaxTopLogprobs));
  return CheckRange("prompt_logprobs", sampling.prompt_logprobs, kNoLogprobs,
                    kMaxTopLogprobs);
}

// If a plan starts a slot twice, only the generation tells which start is live.
absl::Status CheckDistinct(const std::vector<SlotStart>& starts) {
  std::set<std::pair<SlotId, uint32_t>> seen;
  for (const SlotStart& start : starts) {
    if (!seen.emplace(start.slot, start.generation).second) {
      return InvalidArgument("slot {} has two starts of generation {}",
                             start.slot, start.generation);
    }
  }
  return absl::OkStatus();
}

}  // namespace

SlotTable::SlotTable(StepLimits limits)
    : limits_(std::move(limits)), slots_(limits_.max_seqs) {}

absl::Status SlotTable::Begin(const StepPlan& plan) {
  QUIRE_RETURN_IF_ERROR(CheckDistinct(plan.starts));
  for (const SlotStart& start : plan.starts)
    QUIRE_RETURN_IF_ERROR(Start(start));
  for (const BlockEdit& edit : plan.block_edits) {
    QUIRE_RETURN_IF_ERROR(Edit(edit));
  }
  return CheckChunks(plan.chunks);
}

void SlotTable::Commit(const StepPlan& plan) {
  for (const Chunk& chunk : plan.chunks) {
    Progress& progress = slots_[chunk.slot].progress;
    progress.Advance(chunk.num_tokens);
    progress.ReserveDrafts(chunk.num_drafts);
  }
}

void SlotTable::Clear() { slots_.assign(slots_.size(), {}); }

absl::Status SlotTable::Start(const SlotStart& start) {
  const int64_t length = std::ssize(start.tokens);
  QUIRE_RETURN_IF_ERROR(
      CheckRange("a slot", start.slot, 0, limits_.max_seqs - 1));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("a sequence's length", length, 1, limits_.max_model_len));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("prompt_length", start.prompt_length, 1, length));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("computed_tokens", start.computed_tokens, 0, length - 1));
  QUIRE_RETURN_IF_ERROR(
      CheckTokens("a token", start.tokens, limits_.vocab_size));
  QUIRE_RETURN_IF_ERROR(CheckSampling(start.sampling, limits_));
  Slot& slot = slots_[start.slot];
  slot = {.generation = start.generation,
          .prompt_length = start.prompt_length,
          .progress = {static_cast<int32_t>(length), start.computed_tokens},
          .sampling = start.sampling,
          .long_rope = start.long_rope,
          .constrained = start.constraint.has_value()};
  slot.block_tables.resize(limits_.num_groups());
  return absl::OkStatus();
}

absl::Status SlotTable::Edit(const BlockEdit& edit) {
  QUIRE_RETURN_IF_ERROR(CheckOccupied(edit.slot));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("a cache group", edit.group, 0, limits_.num_groups() - 1));
  // A plan may reserve room for the token after the last.
  QUIRE_RETURN_IF_ERROR(CheckRange("a block table index", edit.index, 0,
                                   limits_.max_model_len / limits_.block_size));
  QUIRE_RETURN_IF_ERROR(
      CheckRange("a block", edit.block, kNoBlock, limits_.num_blocks - 1));
  std::vector<BlockId>& table = slots_[edit.slot].block_tables[edit.group];
  if (edit.index >= std::ssize(table)) table.resize(edit.index + 1, kNoBlock);
  table[edit.index] = edit.block;
  return absl::OkStatus();
}

absl::Status SlotTable::CheckOccupied(SlotId id) const {
  QUIRE_RETURN_IF_ERROR(CheckRange("a slot", id, 0, limits_.max_seqs - 1));
  if (slots_[id].prompt_length > 0) return absl::OkStatus();
  return InvalidArgument("slot {} has no sequence", id);
}

absl::Status SlotTable::CheckChunks(const std::vector<Chunk>& chunks) {
  has_chunk_.assign(slots_.size(), false);
  int64_t total = 0;
  for (const Chunk& chunk : chunks) {
    QUIRE_RETURN_IF_ERROR(CheckOccupied(chunk.slot));
    if (has_chunk_[chunk.slot]) {
      return InvalidArgument("slot {} has two chunks", chunk.slot);
    }
    has_chunk_[chunk.slot] = true;
    QUIRE_RETURN_IF_ERROR(CheckChunk(chunk));
    QUIRE_RETURN_IF_ERROR(CheckBlocks(chunk));
    total += chunk.num_tokens + chunk.num_drafts;
  }
  return CheckRange("the step's length", total, 1, limits_.max_batch_tokens);
}

absl::Status SlotTable::CheckChunk(const Chunk& chunk) const {
  const Progress& progress = slots_[chunk.slot].progress;
  const int32_t room = limits_.max_model_len - progress.computed().upper;
  QUIRE_RETURN_IF_ERROR(CheckRange("a chunk's length", chunk.num_tokens, 1,
                                   std::min(progress.remaining(), room)));
  if (chunk.yield != progress.YieldOf(chunk.num_tokens)) {
    return InvalidArgument(
        "slot {} has {} tokens to compute, so a chunk of {} has another yield",
        chunk.slot, progress.remaining(), chunk.num_tokens);
  }
  const int32_t max_drafts =
      chunk.yield == Yield::kTokens ? limits_.max_drafts : 0;
  return CheckRange("a chunk's drafts", chunk.num_drafts, 0,
                    std::min(max_drafts, room - chunk.num_tokens));
}

// Every token that the chunk may write or see needs a block.
absl::Status SlotTable::CheckBlocks(const Chunk& chunk) const {
  const Slot& slot = slots_[chunk.slot];
  const int32_t end = DivideUp(slot.EndOf(chunk), limits_.block_size);
  for (int32_t group = 0; group < limits_.num_groups(); ++group) {
    const std::vector<BlockId>& table = slot.block_tables[group];
    const int32_t first =
        limits_.FirstBlockSeen(group, slot.progress.computed().lower);
    for (int32_t i = first; i < end; ++i) {
      if (i >= std::ssize(table) || table[i] == kNoBlock) {
        return InvalidArgument("slot {} lacks block {} of cache group {}",
                               chunk.slot, i, group);
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace quire::worker
