#include "worker/runtime/result_builder.h"

#include <algorithm>

#include "fmt/core.h"

namespace quire::worker {
namespace {

using kernels::DType;
using kernels::SampleReport;

PositionLogprobs LogprobsOf(const SampleReport& report) {
  PositionLogprobs logprobs = {.logprob = report.logprob};
  for (int32_t i = 0; i < report.num_top; ++i) {
    logprobs.top.push_back({report.top_tokens[i], report.top_logprobs[i]});
  }
  return logprobs;
}

}  // namespace

SampledOutputs SampledOutputs::At(std::byte* memory, int32_t count) {
  static_assert(alignof(SampleReport) <= sizeof(TokenId));
  return {reinterpret_cast<TokenId*>(memory),
          reinterpret_cast<SampleReport*>(memory + count * sizeof(TokenId))};
}

std::string NotFiniteError(DType product, DType kv) {
  std::string_view advice;
  if (product == DType::kF16) {
    advice =
        "; if an activation, key or value passed f16's range of 65504, serve "
        "the model with --dtype bf16 and --kv-dtype bf16";
  } else if (kv == DType::kF16) {
    advice =
        "; if a key or value passed f16's range of 65504, serve the model with "
        "--kv-dtype bf16";
  }
  return fmt::format(
      "the model's logits for this sequence are not finite under --dtype {} "
      "and --kv-dtype {}{}",
      NameOf(product), NameOf(kv), advice);
}

void ResultBuilder::Expect(const StepPlan& plan, const SlotTable& slots) {
  owners_.clear();
  for (const Chunk& chunk : plan.chunks) {
    const Slot& slot = slots[chunk.slot];
    const auto outputs = ChunkOutputs::Of(slot, chunk);
    if (outputs.count() == 0) continue;
    owners_.push_back({.slot = chunk.slot,
                       .generation = slot.generation,
                       .first_position = slot.progress.computed().lower,
                       .wants_logprobs = slot.sampling.logprobs != kNoLogprobs,
                       .outputs = outputs});
  }
}

std::vector<SlotResult> ResultBuilder::Read(
    const SampledOutputs& outputs, std::string_view not_finite_error) const {
  std::vector<SlotResult> results;
  results.reserve(owners_.size());
  int32_t first = 0;
  for (const Owner& owner : owners_) {
    const int32_t end = first + owner.outputs.count();
    results.push_back(owner.ResultOf(
        outputs.reports + first, outputs.tokens[end - 1], not_finite_error));
    first = end;
  }
  return results;
}

SlotResult ResultBuilder::Owner::ResultOf(
    const SampleReport* reports, TokenId token,
    std::string_view not_finite_error) const {
  SlotResult result = {.slot = slot, .generation = generation};
  if (!std::all_of(reports, reports + outputs.count(),
                   [](const SampleReport& report) { return report.finite; })) {
    result.error = not_finite_error;
    return result;
  }
  if (outputs.scored > 0) result.prompt_logprobs_start = first_position + 1;
  for (int32_t i = 0; i < outputs.scored; ++i) {
    result.prompt_logprobs.push_back(LogprobsOf(reports[i]));
  }
  if (outputs.sampled) {
    result.tokens.push_back(token);
    if (wants_logprobs) {
      result.logprobs.push_back(LogprobsOf(reports[outputs.scored]));
    }
  }
  return result;
}

}  // namespace quire::worker
