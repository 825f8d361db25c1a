// A rank whose tiny model writes letters, and plans that constrain it.

#ifndef QUIRE_TESTS_WORKER_RUNTIME_MASKS_MASKED_RANK_H_
#define QUIRE_TESTS_WORKER_RUNTIME_MASKS_MASKED_RANK_H_

#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/common/grammar/small_grammars.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/rank.h"

namespace quire::worker {

// Gives `host` a vocabulary in which token 0 ends a sequence, and token t is
// letter t % 26. Steps then wait for their masks, however slow the machine.
inline MaskOptions Letters(GrammarHost& host, int32_t vocab_size) {
  std::vector<std::string> texts(vocab_size);
  for (int t = 1; t < vocab_size; ++t)
    texts[t] = static_cast<char>('a' + t % 26);
  host.SetVocabulary(grammar::TokensOf(texts, {0}), vocab_size);
  return {.host = &host,
          .request_credit = std::chrono::minutes(1),
          .step_credit = std::chrono::minutes(1),
          .patience = std::chrono::minutes(1),
          .patience_alone = std::chrono::minutes(1)};
}

// Starts a sequence of one token in `slot`, with the block of that number. An
// empty `regex` leaves it free.
inline void AddSequence(SlotId slot, const std::string& regex, StepPlan& plan) {
  SlotStart start = Prompt(slot, 1);
  start.sampling.knobs = {.temperature = 2, .seed = 5};
  start.sampling.stop_tokens = {0};
  if (!regex.empty()) {
    start.constraint = slot;
    plan.new_constraints.push_back(
        {*start.constraint,
         std::make_shared<Constraint>(
             Constraint{grammar::Lark("start: /" + regex + "/"), regex})});
  }
  plan.starts.push_back(start);
  plan.block_edits.push_back({.slot = slot, .block = slot});
  plan.chunks.push_back({slot, 1});
}

// The end is a full stop.
inline std::string TextOf(const std::vector<TokenId>& tokens) {
  std::string text;
  for (const TokenId t : tokens) text += t == 0 ? '.' : 'a' + t % 26;
  return text;
}

using Outputs = std::map<SlotId, std::vector<TokenId>>;

// Runs `plan`, and then decodes its slots, with two steps in flight.
inline Outputs Generate(const Rank& rank, StepPlan plan, int num_steps) {
  Outputs outputs;
  EXPECT_OK(rank.runner->Launch(plan));
  for (Chunk& chunk : plan.chunks) chunk.num_tokens = 1;
  for (int i = 1; i <= num_steps; ++i) {
    const StepPlan next = {
        .epoch = kEpoch, .step = plan.step + i, .chunks = plan.chunks};
    if (i < num_steps) {
      EXPECT_OK(rank.runner->Launch(next));
    }
    const StepResult result = rank.AwaitResult().value();
    for (const SlotResult& slot : result.slots) {
      outputs[slot.slot].insert(outputs[slot.slot].end(), slot.tokens.begin(),
                                slot.tokens.end());
    }
  }
  return outputs;
}

}  // namespace quire::worker

#endif  // QUIRE_TESTS_WORKER_RUNTIME_MASKS_MASKED_RANK_H_
