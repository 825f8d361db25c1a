#include "proto/step_codec.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>
#include <vector>

#include "common/status.h"

namespace quire {
namespace {

namespace pb = worker_protocol;
using WireLogprobs = google::protobuf::RepeatedPtrField<pb::PositionLogprobs>;

void EncodeSampling(const SamplingParams& params, pb::Sampling* wire) {
  const SamplingKnobs& knobs = params.knobs;
  wire->set_repetition_penalty(knobs.repetition_penalty);
  wire->set_presence_penalty(knobs.presence_penalty);
  wire->set_frequency_penalty(knobs.frequency_penalty);
  wire->set_temperature(knobs.temperature);
  wire->set_top_k(knobs.top_k);
  wire->set_top_p(knobs.top_p);
  wire->set_min_p(knobs.min_p);
  wire->set_seed(knobs.seed);
  wire->set_choice_index(knobs.choice_index);
  for (const LogitBias& bias : params.logit_bias) {
    wire->add_bias_tokens(bias.token);
    wire->add_bias_values(bias.bias);
  }
  wire->set_min_tokens(params.min_tokens);
  wire->mutable_stop_tokens()->Add(params.stop_tokens.begin(),
                                   params.stop_tokens.end());
  wire->set_logprobs(params.logprobs);
  wire->set_prompt_logprobs(params.prompt_logprobs);
}

absl::StatusOr<SamplingParams> DecodeSampling(const pb::Sampling& wire) {
  if (wire.bias_tokens_size() != wire.bias_values_size()) {
    return InvalidArgument("bias_tokens and bias_values differ in length");
  }
  SamplingParams params{
      .knobs = {.repetition_penalty = wire.repetition_penalty(),
                .presence_penalty = wire.presence_penalty(),
                .frequency_penalty = wire.frequency_penalty(),
                .temperature = wire.temperature(),
                .top_k = wire.top_k(),
                .top_p = wire.top_p(),
                .min_p = wire.min_p(),
                .seed = wire.seed(),
                .choice_index = wire.choice_index()},
      .min_tokens = wire.min_tokens(),
      .stop_tokens = {wire.stop_tokens().begin(), wire.stop_tokens().end()},
      .logprobs = wire.logprobs(),
      .prompt_logprobs = wire.prompt_logprobs()};
  params.logit_bias.reserve(wire.bias_tokens_size());
  for (int i = 0; i < wire.bias_tokens_size(); ++i) {
    params.logit_bias.push_back({wire.bias_tokens(i), wire.bias_values(i)});
  }
  return params;
}

void EncodeConstraint(const NewConstraint& added, pb::NewConstraint* wire) {
  const Constraint& constraint = *added.constraint;
  wire->set_id(added.id);
  wire->set_grammar(constraint.grammar);
  wire->set_grammar_key(constraint.grammar_key);
  wire->mutable_allowed_tokens()->Add(constraint.allowed_tokens.begin(),
                                      constraint.allowed_tokens.end());
  if (const auto& budget = constraint.thinking_budget) {
    auto* out = wire->mutable_thinking_budget();
    out->set_start(budget->start);
    out->set_end(budget->end);
    out->set_max_tokens(budget->max_tokens);
    out->mutable_closing()->Add(budget->closing.begin(), budget->closing.end());
  }
}

NewConstraint DecodeConstraint(const pb::NewConstraint& wire) {
  Constraint constraint{.grammar = wire.grammar(),
                        .grammar_key = wire.grammar_key(),
                        .allowed_tokens = {wire.allowed_tokens().begin(),
                                           wire.allowed_tokens().end()}};
  if (wire.has_thinking_budget()) {
    const auto& budget = wire.thinking_budget();
    constraint.thinking_budget = ThinkingBudget{
        .start = budget.start(),
        .end = budget.end(),
        .max_tokens = budget.max_tokens(),
        .closing = {budget.closing().begin(), budget.closing().end()}};
  }
  return {wire.id(), std::make_shared<const Constraint>(std::move(constraint))};
}

void EncodeStart(const SlotStart& start, pb::SlotStart* wire) {
  wire->set_slot(start.slot);
  wire->set_generation(start.generation);
  wire->mutable_tokens()->Add(start.tokens.begin(), start.tokens.end());
  wire->set_prompt_length(start.prompt_length);
  wire->set_computed_tokens(start.computed_tokens);
  EncodeSampling(start.sampling, wire->mutable_sampling());
  wire->set_long_rope(start.long_rope);
  if (start.constraint) wire->set_constraint(*start.constraint);
}

absl::StatusOr<SlotStart> DecodeStart(const pb::SlotStart& wire) {
  SlotStart start{.slot = wire.slot(),
                  .generation = wire.generation(),
                  .tokens = {wire.tokens().begin(), wire.tokens().end()},
                  .prompt_length = wire.prompt_length(),
                  .computed_tokens = wire.computed_tokens(),
                  .long_rope = wire.long_rope()};
  if (wire.has_constraint()) start.constraint = wire.constraint();
  QUIRE_ASSIGN_OR_RETURN(start.sampling, DecodeSampling(wire.sampling()));
  return start;
}

void EncodeLogprobs(const std::vector<PositionLogprobs>& positions,
                    WireLogprobs* wire) {
  for (const PositionLogprobs& position : positions) {
    pb::PositionLogprobs* entry = wire->Add();
    entry->set_logprob(position.logprob);
    for (const TokenLogprob& top : position.top) {
      entry->add_top_tokens(top.token);
      entry->add_top_logprobs(top.logprob);
    }
  }
}

absl::Status DecodeLogprobs(const WireLogprobs& wire,
                            std::vector<PositionLogprobs>* positions) {
  positions->reserve(wire.size());
  for (const pb::PositionLogprobs& entry : wire) {
    if (entry.top_tokens_size() != entry.top_logprobs_size()) {
      return InvalidArgument("top_tokens and top_logprobs differ in length");
    }
    PositionLogprobs& position = positions->emplace_back();
    position.logprob = entry.logprob();
    position.top.reserve(entry.top_tokens_size());
    for (int i = 0; i < entry.top_tokens_size(); ++i) {
      position.top.push_back({entry.top_tokens(i), entry.top_logprobs(i)});
    }
  }
  return absl::OkStatus();
}

}  // namespace

void EncodeLimits(const StepLimits& limits, pb::Limits* wire) {
  wire->Clear();
  wire->set_vocab_size(limits.vocab_size);
  wire->set_max_model_len(limits.max_model_len);
  wire->set_max_seqs(limits.max_seqs);
  wire->set_max_batch_tokens(limits.max_batch_tokens);
  wire->set_max_drafts(limits.max_drafts);
  wire->set_block_size(limits.block_size);
  wire->set_num_blocks(limits.num_blocks);
  for (const CacheSpec& spec : limits.cache_groups) {
    if (spec.is_window()) {
      wire->add_cache_groups()->set_window(spec.window);
    } else {
      wire->add_cache_groups()->mutable_full();
    }
  }
  wire->set_short_rope_length(limits.short_rope_length);
}

StepLimits DecodeLimits(const pb::Limits& wire) {
  StepLimits limits{.vocab_size = wire.vocab_size(),
                    .max_model_len = wire.max_model_len(),
                    .max_seqs = wire.max_seqs(),
                    .max_batch_tokens = wire.max_batch_tokens(),
                    .max_drafts = wire.max_drafts(),
                    .block_size = wire.block_size(),
                    .num_blocks = wire.num_blocks(),
                    .short_rope_length = wire.short_rope_length()};
  limits.cache_groups.clear();
  for (const pb::CacheSpec& spec : wire.cache_groups()) {
    limits.cache_groups.push_back(
        spec.has_full() ? CacheSpec::Full() : CacheSpec::Window(spec.window()));
  }
  return limits;
}

void EncodeVocabulary(const GrammarVocabulary& vocabulary,
                      pb::GrammarVocabulary* wire) {
  wire->Clear();
  wire->set_token_bytes(vocabulary.bytes);
  wire->mutable_lengths()->Add(vocabulary.lengths.begin(),
                               vocabulary.lengths.end());
  wire->mutable_end_tokens()->Add(vocabulary.end_tokens.begin(),
                                  vocabulary.end_tokens.end());
}

absl::StatusOr<GrammarVocabulary> DecodeVocabulary(
    const pb::GrammarVocabulary& wire) {
  const auto& lengths = wire.lengths();
  if (std::accumulate(lengths.begin(), lengths.end(), size_t{0}) !=
      wire.token_bytes().size()) {
    return InvalidArgument("lengths do not add up to the size of token_bytes");
  }
  return GrammarVocabulary{
      .bytes = wire.token_bytes(),
      .lengths = {lengths.begin(), lengths.end()},
      .end_tokens = {wire.end_tokens().begin(), wire.end_tokens().end()}};
}

void EncodePlan(const StepPlan& plan, pb::Plan* wire) {
  wire->Clear();
  wire->set_epoch(plan.epoch);
  wire->set_step(plan.step);
  wire->mutable_ended_constraints()->Add(plan.ended_constraints.begin(),
                                         plan.ended_constraints.end());
  for (const NewConstraint& added : plan.new_constraints) {
    EncodeConstraint(added, wire->add_new_constraints());
  }
  for (const SlotStart& start : plan.starts) {
    EncodeStart(start, wire->add_starts());
  }
  for (const BlockEdit& edit : plan.block_edits) {
    wire->add_edit_slots(edit.slot);
    wire->add_edit_groups(edit.group);
    wire->add_edit_indices(edit.index);
    wire->add_edit_blocks(edit.block);
  }
  for (const Chunk& chunk : plan.chunks) {
    wire->add_chunk_slots(chunk.slot);
    wire->add_chunk_tokens(chunk.num_tokens);
    wire->add_chunk_yields(chunk.yield == Yield::kTokens ? chunk.num_drafts + 1
                                                         : 0);
  }
}

absl::StatusOr<StepPlan> DecodePlan(const pb::Plan& wire) {
  const int num_edits = wire.edit_slots_size();
  if (wire.edit_groups_size() != num_edits ||
      wire.edit_indices_size() != num_edits ||
      wire.edit_blocks_size() != num_edits) {
    return InvalidArgument(
        "edit_slots, edit_groups, edit_indices and edit_blocks differ in "
        "length");
  }
  if (wire.chunk_slots_size() != wire.chunk_tokens_size() ||
      wire.chunk_slots_size() != wire.chunk_yields_size()) {
    return InvalidArgument(
        "chunk_slots, chunk_tokens and chunk_yields differ in length");
  }
  StepPlan plan{.epoch = wire.epoch(),
                .step = wire.step(),
                .ended_constraints = {wire.ended_constraints().begin(),
                                      wire.ended_constraints().end()}};
  for (const pb::NewConstraint& added : wire.new_constraints()) {
    plan.new_constraints.push_back(DecodeConstraint(added));
  }
  plan.starts.reserve(wire.starts_size());
  for (const pb::SlotStart& start : wire.starts()) {
    QUIRE_ASSIGN_OR_RETURN(plan.starts.emplace_back(), DecodeStart(start));
  }
  plan.block_edits.reserve(num_edits);
  for (int i = 0; i < num_edits; ++i) {
    plan.block_edits.push_back({wire.edit_slots(i), wire.edit_groups(i),
                                wire.edit_indices(i), wire.edit_blocks(i)});
  }
  plan.chunks.reserve(wire.chunk_slots_size());
  for (int i = 0; i < wire.chunk_slots_size(); ++i) {
    const int32_t max_yield = wire.chunk_yields(i);
    plan.chunks.push_back(
        {.slot = wire.chunk_slots(i),
         .num_tokens = wire.chunk_tokens(i),
         .yield = max_yield > 0 ? Yield::kTokens : Yield::kNothing,
         .num_drafts = std::max(max_yield, 1) - 1});
  }
  return plan;
}

void EncodeResult(const StepResult& result, pb::Result* wire) {
  wire->Clear();
  wire->set_epoch(result.epoch);
  wire->set_step(result.step);
  wire->set_idle_micros(result.idle_micros);
  wire->set_busy_micros(result.busy_micros);
  for (const SlotResult& slot : result.slots) {
    pb::SlotResult* entry = wire->add_slots();
    entry->set_slot(slot.slot);
    entry->set_generation(slot.generation);
    entry->mutable_tokens()->Add(slot.tokens.begin(), slot.tokens.end());
    EncodeLogprobs(slot.logprobs, entry->mutable_logprobs());
    entry->set_prompt_logprobs_start(slot.prompt_logprobs_start);
    EncodeLogprobs(slot.prompt_logprobs, entry->mutable_prompt_logprobs());
    if (!slot.error.empty()) entry->set_error(slot.error);
    entry->set_request_at_fault(slot.request_at_fault);
    entry->set_mask_is_late(slot.mask_is_late);
  }
}

absl::StatusOr<StepResult> DecodeResult(const pb::Result& wire) {
  StepResult result{.epoch = wire.epoch(),
                    .step = wire.step(),
                    .idle_micros = wire.idle_micros(),
                    .busy_micros = wire.busy_micros()};
  result.slots.reserve(wire.slots_size());
  for (const pb::SlotResult& entry : wire.slots()) {
    SlotResult& slot = result.slots.emplace_back();
    slot.slot = entry.slot();
    slot.generation = entry.generation();
    slot.tokens.assign(entry.tokens().begin(), entry.tokens().end());
    QUIRE_RETURN_IF_ERROR(DecodeLogprobs(entry.logprobs(), &slot.logprobs));
    slot.prompt_logprobs_start = entry.prompt_logprobs_start();
    QUIRE_RETURN_IF_ERROR(
        DecodeLogprobs(entry.prompt_logprobs(), &slot.prompt_logprobs));
    slot.error = entry.error();
    slot.request_at_fault = entry.request_at_fault();
    slot.mask_is_late = entry.mask_is_late();
  }
  return result;
}

}  // namespace quire
