// A stand-in for the workers' model. The "KV" of a token is a hash of every
// token up to it, so that attending to anything but one's own prefix shows.

#ifndef QUIRE_TESTS_SCHEDULER_FAKE_MODEL_H_
#define QUIRE_TESTS_SCHEDULER_FAKE_MODEL_H_

#include <cstdint>
#include <iterator>
#include <map>
#include <random>
#include <utility>
#include <vector>

#include "common/step/plan.h"
#include "gtest/gtest.h"
#include "scheduler/core/request.h"

namespace quire::scheduler {

inline constexpr int kFakeVocabSize = 100;

inline uint64_t Mix(uint64_t hash, uint64_t value) {
  hash = (hash + value + 1) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29);
}

inline TokenId FakeDraw(uint64_t prefix, uint64_t seed, int choice) {
  return static_cast<TokenId>(Mix(Mix(prefix, seed), choice) % kFakeVocabSize);
}

inline PositionLogprobs FakeLogprobs(uint64_t prefix) {
  return {.logprob = -static_cast<float>(prefix % 100'000)};
}

// The first `count` tokens of a choice, with no scheduler and no cache.
inline NewTokens SoloTokens(const TokenRequest& request, int count,
                            int choice = 0) {
  uint64_t prefix = 0;
  for (const TokenId token : request.prompt) prefix = Mix(prefix, token);
  NewTokens tokens;
  while (std::ssize(tokens) < count) {
    tokens.push_back(FakeDraw(prefix, request.sampling.knobs.seed, choice));
    prefix = Mix(prefix, tokens.back());
  }
  return tokens;
}

inline TokenRequest MakeRequest(RequestId id, int prompt_length,
                                int max_tokens) {
  TokenRequest request{.id = id, .max_tokens = max_tokens};
  for (int i = 0; i < prompt_length; ++i) {
    request.prompt.push_back(FakeDraw(i, id, 0));
  }
  request.sampling.knobs.seed = id;
  return request;
}

// Joins each choice's outputs, and fails the test if one follows an ending.
class Transcripts {
 public:
  void Add(const std::vector<ChoiceOutput>& outputs) {
    for (const ChoiceOutput& output : outputs) {
      ChoiceOutput& joined = joined_[{output.request, output.choice}];
      EXPECT_EQ(joined.ending, Ending::kNone);
      Append(output.tokens, &joined.tokens);
      Append(output.logprobs, &joined.logprobs);
      Append(output.prompt_logprobs, &joined.prompt_logprobs);
      joined.cached_tokens += output.cached_tokens;
      if (output.queue_seconds) joined.queue_seconds = output.queue_seconds;
      joined.ending = output.ending;
      joined.error = output.error;
    }
  }

  const ChoiceOutput& Of(RequestId request, int choice = 0) {
    return joined_[{request, choice}];
  }

 private:
  template <typename List>
  static void Append(const List& more, List* list) {
    list->insert(list->end(), more.begin(), more.end());
  }

  std::map<std::pair<RequestId, int>, ChoiceOutput> joined_;
};

// Runs one epoch's plans, and fails the test if a token reads wrong KV. Of a
// chunk's drafts it accepts a random number, and leaves wrong KV for the rest.
class FakeModel {
 public:
  explicit FakeModel(const StepLimits& limits)
      : limits_(limits), kv_(limits.num_blocks * limits.block_size) {}

  StepResult Run(const StepPlan& plan) {
    EXPECT_EQ(plan.step, next_step_++);
    for (const SlotStart& start : plan.starts) {
      slots_[start.slot] = {start, Tables(limits_.num_groups())};
    }
    for (const BlockEdit& edit : plan.block_edits) {
      std::vector<BlockId>& table = slots_.at(edit.slot).tables.at(edit.group);
      if (edit.index >= std::ssize(table))
        table.resize(edit.index + 1, kNoBlock);
      table[edit.index] = edit.block;
    }
    // A real batch promises no order, so no chunk may read another's writes,
    // and none may lose its own to another's.
    for (const Chunk& chunk : plan.chunks) {
      const Slot& slot = slots_.at(chunk.slot);
      CheckKv(slot, slot.state.computed_tokens, slot.state.computed_tokens);
    }
    for (const Chunk& chunk : plan.chunks) {
      Draft(chunk);
      Write(chunk);
    }
    StepResult result{.epoch = plan.epoch, .step = plan.step};
    for (const Chunk& chunk : plan.chunks) {
      SlotResult slot = Read(chunk);
      if (slot.tokens.empty() && slot.prompt_logprobs.empty()) continue;
      result.slots.push_back(std::move(slot));
    }
    return result;
  }

  // Whether a chunk of `plan`, which has run, was for a sequence with this
  // seed.
  bool Ran(const StepPlan& plan, uint64_t seed) const {
    for (const Chunk& chunk : plan.chunks) {
      if (slots_.at(chunk.slot).state.sampling.knobs.seed == seed) return true;
    }
    return false;
  }

  int64_t accepted_drafts = 0;
  int64_t rejected_drafts = 0;

 private:
  using Tables = std::vector<std::vector<BlockId>>;

  struct Slot {
    SlotStart state;
    Tables tables;
    int accepted = 0;  // Of its last chunk's drafts.
  };

  uint64_t& Kv(const Slot& slot, int group, int position) {
    const BlockId block = slot.tables[group].at(position / limits_.block_size);
    return kv_.at(block * limits_.block_size + position % limits_.block_size);
  }

  // `top_k` stands for the tenant and the salt, which no real worker knows.
  static uint64_t RightKv(const Slot& slot, int group, uint64_t prefix) {
    return prefix + group + (uint64_t{1} << 48) * slot.state.long_rope +
           (uint64_t{1} << 32) * slot.state.sampling.knobs.top_k;
  }

  // Checks what the tokens from `query` on see, of the positions before `end`.
  void CheckKv(const Slot& slot, int query, int end) {
    uint64_t prefix = 0;
    int wrong = 0;
    for (int p = 0; p < end; ++p) {
      prefix = Mix(prefix, slot.state.tokens[p]);
      for (int g = 0; g < limits_.num_groups(); ++g) {
        const CacheSpec& spec = limits_.cache_groups[g];
        if (spec.is_window() && p + spec.window <= query) continue;
        wrong += Kv(slot, g, p) != RightKv(slot, g, prefix);
      }
    }
    EXPECT_EQ(wrong, 0) << "slot " << slot.state.slot << " read KV not its own";
  }

  // Appends the drafts that stand, which are the tokens that it would draw.
  void Draft(const Chunk& chunk) {
    Slot& slot = slots_.at(chunk.slot);
    SlotStart& state = slot.state;
    const int end = state.computed_tokens + chunk.num_tokens;
    EXPECT_EQ(chunk.yield == Yield::kTokens, end == std::ssize(state.tokens));
    EXPECT_LE(chunk.num_drafts,
              chunk.yield == Yield::kTokens ? limits_.max_drafts : 0);
    EXPECT_LT(end + chunk.num_drafts, limits_.max_model_len);
    slot.accepted = static_cast<int>(random_() % (chunk.num_drafts + 1));
    uint64_t prefix = 0;
    for (const TokenId token : state.tokens) prefix = Mix(prefix, token);
    for (int i = 0; i < slot.accepted; ++i) {
      state.tokens.push_back(Draw(state, prefix));
      prefix = Mix(prefix, state.tokens.back());
    }
    accepted_drafts += slot.accepted;
    rejected_drafts += chunk.num_drafts - slot.accepted;
  }

  static TokenId Draw(const SlotStart& state, uint64_t prefix) {
    const SamplingKnobs& knobs = state.sampling.knobs;
    return FakeDraw(prefix, knobs.seed, knobs.choice_index);
  }

  void Write(const Chunk& chunk) {
    const Slot& slot = slots_.at(chunk.slot);
    const int begin = slot.state.computed_tokens;
    uint64_t prefix = 0;
    const int end = begin + chunk.num_tokens;
    for (int p = 0; p < end + chunk.num_drafts; ++p) {
      const bool rejected = p >= end + slot.accepted;
      prefix = Mix(prefix, rejected ? kFakeVocabSize : slot.state.tokens.at(p));
      if (p < begin) continue;
      for (int g = 0; g < limits_.num_groups(); ++g)
        Kv(slot, g, p) = RightKv(slot, g, prefix);
    }
  }

  SlotResult Read(const Chunk& chunk) {
    Slot& slot = slots_.at(chunk.slot);
    SlotStart& state = slot.state;
    const SamplingParams& sampling = state.sampling;
    const int begin = state.computed_tokens;
    EXPECT_EQ(state.long_rope,
              limits_.short_rope_length != kNoLongRope &&
                  std::ssize(state.tokens) > limits_.short_rope_length)
        << "slot " << chunk.slot << " has the wrong LongRoPE factors";
    state.computed_tokens += chunk.num_tokens + slot.accepted;
    SlotResult result{.slot = chunk.slot,
                      .generation = state.generation,
                      .prompt_logprobs_start = begin + 1};
    CheckKv(slot, begin, state.computed_tokens);
    uint64_t prefix = 0;
    for (int p = 0; p < state.computed_tokens; ++p) {
      prefix = Mix(prefix, state.tokens[p]);
      if (sampling.prompt_logprobs != kNoLogprobs && p >= begin &&
          p + 1 < state.prompt_length) {
        result.prompt_logprobs.push_back(FakeLogprobs(prefix));
      }
      if (chunk.yield == Yield::kNothing || p + 1 < begin + chunk.num_tokens)
        continue;
      result.tokens.push_back(Draw(state, prefix));
      if (sampling.logprobs != kNoLogprobs)
        result.logprobs.push_back(FakeLogprobs(prefix));
    }
    if (!result.tokens.empty()) state.tokens.push_back(result.tokens.back());
    return result;
  }

  StepLimits limits_;
  std::vector<uint64_t> kv_;
  std::map<SlotId, Slot> slots_;
  uint64_t next_step_ = 0;
  std::minstd_rand random_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SCHEDULER_FAKE_MODEL_H_
