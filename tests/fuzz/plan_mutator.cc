// Few changes of bytes take a plan just past one of its limits, so most
// mutations move one of its numbers a little instead.

#include <cstdint>
#include <random>

#include "tests/fuzz/plan_list.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace quire::fuzz {
namespace {

std::vector<int32_t*> NumbersOf(StepPlan& plan) {
  std::vector<int32_t*> numbers;
  for (SlotStart& start : plan.starts) {
    SamplingParams& sampling = start.sampling;
    numbers.insert(
        numbers.end(),
        {&start.slot, &start.prompt_length, &start.computed_tokens,
         &sampling.min_tokens, &sampling.logprobs, &sampling.prompt_logprobs});
    if (!start.tokens.empty()) numbers.push_back(&start.tokens.back());
    for (LogitBias& bias : sampling.logit_bias) numbers.push_back(&bias.token);
    for (TokenId& token : sampling.stop_tokens) numbers.push_back(&token);
  }
  for (BlockEdit& edit : plan.block_edits) {
    numbers.insert(numbers.end(),
                   {&edit.slot, &edit.group, &edit.index, &edit.block});
  }
  for (Chunk& chunk : plan.chunks) {
    numbers.insert(numbers.end(),
                   {&chunk.slot, &chunk.num_tokens, &chunk.num_drafts});
  }
  return numbers;
}

// Changes a number or a yield, repeats a plan, or gives it the work of another.
void Change(std::vector<StepPlan>& plans, std::minstd_rand& random) {
  const StepPlan other = plans[random() % plans.size()];
  const auto plan = plans.begin() + random() % plans.size();
  const std::vector<int32_t*> numbers = NumbersOf(*plan);
  const auto append = [](const auto& from, auto& to) {
    to.insert(to.end(), from.begin(), from.end());
  };
  if (!numbers.empty() && random() % 4 != 0) {
    int32_t& number = *numbers[random() % numbers.size()];
    number = static_cast<int32_t>(random() % 2 == 0 ? number + random() % 5 - 2
                                                    : random() % 64 - 2);
  } else if (!plan->chunks.empty() && random() % 3 == 0) {
    Yield& yield = plan->chunks[random() % plan->chunks.size()].yield;
    yield = yield == Yield::kTokens ? Yield::kNothing : Yield::kTokens;
  } else if (random() % 2 == 0) {
    plans.insert(plan + 1, other);
  } else {
    append(other.starts, plan->starts);
    append(other.block_edits, plan->block_edits);
    append(other.chunks, plan->chunks);
  }
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size,
                                          size_t max_size, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<StepPlan> plans =
      DecodePlans({reinterpret_cast<const char*>(data), size});
  if (!plans.empty() && random() % 4 != 0) {
    Change(plans, random);
    const std::string bytes = EncodePlans(plans);
    if (bytes.size() <= max_size) {
      std::copy(bytes.begin(), bytes.end(), data);
      return bytes.size();
    }
  }
  return LLVMFuzzerMutate(data, size, max_size);
}

}  // namespace quire::fuzz
