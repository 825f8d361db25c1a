// Steps on tiny models with the reference back end. The end-to-end tests hold
// one rank's answers to transformers'; these hold everything else to one rank.

#include "worker/runtime/step_runner.h"

#include <algorithm>
#include <barrier>
#include <limits>
#include <thread>

#include "kernels/reference/reference_backend.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/rank.h"

namespace quire::worker {
namespace {

struct Workload {
  std::vector<SlotStart> starts;
  int new_tokens = 4;
  int max_per_chunk = kBudget;
  int block_size = 4;
};

// Gives a chunk the blocks that it needs, from the pool's end, and gives up
// those that have left a window.
void EditBlocks(const StepLimits& limits, const Chunk& chunk, int computed,
                BlockId& next_block, StepPlan& plan) {
  const int size = limits.block_size;
  for (int group = 0; group < limits.num_groups(); ++group) {
    const int window = limits.cache_groups[group].window;
    for (int i = 0; i * size < computed + chunk.num_tokens; ++i) {
      if (i * size >= computed) {
        plan.block_edits.push_back({chunk.slot, group, i, next_block--});
      } else if (window > 0 && (i + 1) * size <= computed - window + 1) {
        plan.block_edits.push_back({chunk.slot, group, i, kNoBlock});
      }
    }
  }
}

template <typename From, typename To>
void Append(const From& more, To& all) {
  all.insert(all.end(), more.begin(), more.end());
}

// A slot's results, joined.
using Answers = std::map<SlotId, SlotResult>;

void Join(const SlotResult& part, SlotResult& whole) {
  EXPECT_EQ(part.generation, 7);
  if (!part.prompt_logprobs.empty()) {
    EXPECT_EQ(part.prompt_logprobs_start, whole.prompt_logprobs.size() + 1);
  }
  Append(part.tokens, whole.tokens);
  Append(part.logprobs, whole.logprobs);
  Append(part.prompt_logprobs, whole.prompt_logprobs);
  if (!part.error.empty()) whole.error = part.error;
}

void Drive(Rank& rank, const Workload& work, Answers& answers) {
  std::map<SlotId, int> computed;
  BlockId next_block = kNumBlocks - 1;
  for (uint64_t step = 0;; ++step) {
    StepPlan plan = {.epoch = kEpoch, .step = step};
    if (step == 0) plan.starts = work.starts;
    for (const SlotStart& start : work.starts) {
      int& done = computed[start.slot];
      const int length = std::ssize(start.tokens);
      if (done == length + work.new_tokens - 1) continue;
      const int count = std::clamp(length - done, 1, work.max_per_chunk);
      plan.chunks.push_back(
          {start.slot, count,
           done + count < length ? Yield::kNothing : Yield::kTokens});
      EditBlocks(rank.options.limits, plan.chunks.back(), done, next_block,
                 plan);
      done += plan.chunks.back().num_tokens;
    }
    if (plan.chunks.empty()) return;
    ASSERT_OK_AND_ASSIGN(const StepResult result, rank.Run(plan));
    for (const SlotResult& part : result.slots) Join(part, answers[part.slot]);
  }
}

// Runs the workload on ranks that are threads, and returns rank 0's answers.
Answers Generate(const TinyModel& tiny, const Workload& work, int ranks = 1) {
  const TempFolder folder;
  tiny.Write(folder);
  std::barrier<> barrier(ranks);
  std::vector<std::string> offers(ranks);
  std::vector<Answers> answers(ranks);
  const auto run = [&](int index) {
    const auto rendezvous = [&](const std::string& offer) {
      offers[index] = offer;
      barrier.arrive_and_wait();
      std::vector<std::string> all = offers;
      barrier.arrive_and_wait();
      return all;
    };
    Rank rank = {kernels::MakeReferenceBackend()};
    EXPECT_OK(rank.Start(folder, work.block_size,
                         {.rank = index, .num_ranks = ranks}, rendezvous));
    if (rank.runner) Drive(rank, work, answers[index]);
    barrier.arrive_and_wait();  // A rank that leaves aborts the collective.
  };
  std::vector<std::thread> threads;
  threads.reserve(ranks);
  for (int index = 0; index < ranks; ++index) threads.emplace_back(run, index);
  for (std::thread& thread : threads) thread.join();
  return answers[0];
}

// Layer 0 sees everything, and layer 1 six tokens.
TinyModel Windowed() {
  TinyModel tiny("qwen2");
  tiny.config.insert({{"use_sliding_window", "true"},
                      {"sliding_window", "6"},
                      {"max_window_layers", "1"}});
  return tiny;
}

void ExpectSameOnRanks(const TinyModel& tiny, int ranks) {
  SCOPED_TRACE(fmt::format("{} ranks: {}", ranks, ToJson(tiny.config)));
  Workload work = {.starts = {Prompt(2, 11), Prompt(0, 3)}, .max_per_chunk = 7};
  work.starts[0].sampling.knobs.temperature = 1;
  const Answers expected = Generate(tiny, work);
  Answers answers = Generate(tiny, work, ranks);
  ASSERT_EQ(expected.size(), 2);
  for (const auto& [slot, one] : expected) {
    ASSERT_EQ(answers[slot].tokens, one.tokens);
    for (int i = 0; i < work.new_tokens; ++i) {
      EXPECT_NEAR(answers[slot].logprobs.at(i).logprob,
                  one.logprobs.at(i).logprob, 1e-4);
    }
  }
}

TEST(StepRunnerTest, EachFamilyGivesOneAnswerOnAnyRankCount) {
  for (const int ranks : {2, 3}) {
    ExpectSameOnRanks(TinyModel("llama", 9, 3), ranks);
    ExpectSameOnRanks(TinyModel("gpt2"), ranks);
    ExpectSameOnRanks(Windowed(), ranks);
  }
}

TEST(StepRunnerTest, AwkwardShapesShard) {
  ExpectSameOnRanks(TinyModel("qwen2", 28, 4), 8);
  ExpectSameOnRanks(TinyModel("qwen3", 8, 2), 4);
  ExpectSameOnRanks(TinyModel("llama", 10, 2, 1001), 2);
  ExpectSameOnRanks(TinyModel("llama", 12, 2), 5);
  ExpectSameOnRanks(TinyModel("llama", 16, 1), 3);
}

TEST(StepRunnerTest, NeighboursChunksAndBlockSizesChangeNothing) {
  SlotStart start = Prompt(1, 70);  // More rows of logits than fit at once.
  start.sampling.prompt_logprobs = 1;
  const SlotResult alone = Generate(Windowed(), {.starts = {start}}).at(1);
  ASSERT_EQ(alone.prompt_logprobs.size(), 69);
  for (const auto& [chunk, block_size] :
       {std::pair(1, 24), {5, 1}, {64, 768}}) {
    const Workload work = {.starts = {Prompt(3, 9), start, Prompt(0, 2)},
                           .max_per_chunk = chunk,
                           .block_size = block_size};
    EXPECT_EQ(Generate(Windowed(), work).at(1), alone) << chunk;
  }
  EXPECT_NE(Generate(TinyModel("qwen2"), {.starts = {start}}).at(1), alone);
}

TEST(StepRunnerTest, PromptLogprobsAreThoseOfGeneration) {
  const TinyModel tiny("gpt2");
  SlotStart start = Prompt(0, 5);
  const SlotResult generated = Generate(tiny, {.starts = {start}}).at(0);
  Append(generated.tokens, start.tokens);
  start.prompt_length = 9;
  start.sampling.prompt_logprobs = 2;
  const auto scored = Generate(tiny, {.starts = {start}}).at(0).prompt_logprobs;
  ASSERT_EQ(scored.size(), 8);
  EXPECT_EQ(std::vector(scored.begin() + 4, scored.end()), generated.logprobs);
}

TEST(StepRunnerTest, ASequenceStartedAgainGoesOnAsBefore) {
  const TinyModel tiny("qwen3");
  SlotStart start = Prompt(0, 6);
  start.sampling.knobs = {
      .repetition_penalty = 1.5, .presence_penalty = 2, .seed = 42};
  const auto whole =
      Generate(tiny, {.starts = {start}, .new_tokens = 12}).at(0).tokens;
  start.tokens.insert(start.tokens.end(), whole.begin(), whole.begin() + 5);
  EXPECT_EQ(Generate(tiny, {.starts = {start}, .new_tokens = 7}).at(0).tokens,
            NewTokens(whole.begin() + 5, whole.end()));
}

TEST(StepRunnerTest, StopTokensAreBannedUntilMinTokens) {
  SlotStart start = Prompt(0, 3);
  start.sampling.logit_bias = {{9, 100}, {100, 50}};
  start.sampling.stop_tokens = {4, 9};
  start.sampling.min_tokens = 2;
  EXPECT_EQ(Generate(TinyModel("llama"), {.starts = {start}}, 2).at(0).tokens,
            NewTokens({100, 100, 9, 9}));
}

TEST(StepRunnerTest, ListsTooLongForOneUploadArriveWhole) {
  Workload work = {.new_tokens = 1};
  for (SlotId slot = 0; slot < 3; ++slot) {
    work.starts.push_back(Prompt(slot, 2));
    std::vector<LogitBias>& biases = work.starts.back().sampling.logit_bias;
    for (TokenId token = 0; token < kMaxLogitBiases; ++token) {
      biases.push_back({token, token == 65'000 + slot ? 0.0F : -100.0F});
    }
  }
  const Answers answers =
      Generate(TinyModel("gpt2", 0, 0, kMaxLogitBiases), work);
  for (SlotId slot = 0; slot < 3; ++slot) {
    EXPECT_EQ(answers.at(slot).tokens, NewTokens{65'000 + slot});
  }
}

TEST(StepRunnerTest, AResultInFlightBelongsToTheSlotsEarlierSequence) {
  const TempFolder folder;
  TinyModel("llama").Write(folder);
  Rank rank = {kernels::MakeReferenceBackend()};
  ASSERT_OK(rank.Start(folder, 4));
  for (const uint32_t step : {0, 1}) {
    SlotStart start = Prompt(1, 3);
    start.generation = step;
    start.sampling.logit_bias = {{static_cast<TokenId>(50 + step), 100}};
    ASSERT_OK(rank.runner->Launch({.epoch = kEpoch,
                                   .step = step,
                                   .starts = {start},
                                   .block_edits = {{1, 0, 0, 5}},
                                   .chunks = {{1, 3}}}));
  }
  for (const TokenId step : {0, 1}) {
    ASSERT_OK_AND_ASSIGN(const StepResult result, rank.AwaitResult());
    EXPECT_EQ(result.step, step);
    EXPECT_EQ(result.slots.at(0).generation, step);
    EXPECT_EQ(result.slots.at(0).tokens, NewTokens{50 + step});
  }
  EXPECT_EQ(rank.runner->in_flight(), 0);
}

TEST(StepRunnerTest, LogitsThatAreNotFiniteFailOneSlot) {
  TinyModel tiny("llama");
  const Workload healthy = {.starts = {Prompt(1, 5)}};
  const SlotResult expected = Generate(tiny, healthy).at(1);
  // Token 0 is also the warm-up's.
  tiny.tensors["model.embed_tokens.weight"].values[0] =
      std::numeric_limits<float>::quiet_NaN();
  Workload both = {.starts = {Prompt(0, 5), Prompt(1, 5)}};
  both.starts[0].tokens[2] = 0;
  const Answers answers = Generate(tiny, both);
  EXPECT_NE(answers.at(0).error.find("not finite"), std::string::npos);
  EXPECT_TRUE(answers.at(0).tokens.empty());
  EXPECT_EQ(answers.at(1), expected);
}

TEST(StepRunnerTest, ASequenceMayFillTheContext) {
  const Workload work = {
      .starts = {Prompt(3, kMaxLength)}, .new_tokens = 1, .block_size = 1};
  EXPECT_EQ(Generate(Windowed(), work).at(3).tokens.size(), 1);
}

TEST(StepRunnerTest, RefusesBadPlansBeforeTouchingMemory) {
  const TempFolder folder;
  TinyModel("llama").Write(folder);
  const auto run = [&](void (*spoil)(StepPlan&)) -> absl::Status {
    StepPlan plan = {.epoch = kEpoch,
                     .starts = {Prompt(1, 50), Prompt(2, 50)},
                     .block_edits = {{1, 0, 0, 5}, {1, 0, 1, 6}, {2, 0, 0, 7}},
                     .chunks = {{1, 50}, {2, 40, Yield::kNothing}}};
    spoil(plan);
    Rank rank = {kernels::MakeReferenceBackend()};
    QUIRE_RETURN_IF_ERROR(rank.Start(folder, 48));
    auto* pool = static_cast<char*>(rank.runner->pool().caches()[0].view.keys);
    const std::string_view used(pool, 8 * rank.options.kv.BlockBytes());
    const std::string before(used);
    absl::Status status = rank.Run(plan).status();
    EXPECT_EQ(used == before, !status.ok());
    return status;
  };
  EXPECT_OK(run([](StepPlan&) {}));
  using P = StepPlan&;
  using Limits = std::numeric_limits<float>;
  static constexpr float kNan = Limits::quiet_NaN();
  static constexpr auto kKnobs = [](P p) -> SamplingKnobs& {
    return p.starts[1].sampling.knobs;
  };
  const std::vector<std::pair<void (*)(P), std::string>> cases = {
      {[](P p) { p.epoch = 2; }, "of epoch 2"},
      {[](P p) { p.step = 1; }, "got step 1"},
      {[](P p) { p.starts[0].slot = 4; }, "a slot is 4"},
      {[](P p) { p.starts[0].tokens.clear(); }, "length is 0"},
      {[](P p) { p.starts[0].tokens.resize(97); }, "length is 97"},
      {[](P p) { p.starts[0].tokens[3] = 101; }, "a token is 101"},
      {[](P p) { p.starts[0].tokens[3] = -1; }, "a token is -1"},
      {[](P p) { p.starts[0].prompt_length = 51; }, "prompt_length is 51"},
      {[](P p) { p.starts[0].computed_tokens = 50; }, "computed_tokens is 50"},
      {[](P p) { p.starts[0].sampling.logprobs = 21; }, "logprobs is 21"},
      {[](P p) { p.starts[0].sampling.prompt_logprobs = -2; }, "prompt_logp"},
      {[](P p) { p.starts[0].sampling.stop_tokens = {101}; }, "a stop token"},
      {[](P p) { p.starts[0].sampling.logit_bias.push_back({-1}); }, "biased"},
      {[](P p) { p.starts[0].sampling.logit_bias.resize(102); }, "biases is"},
      {[](P p) { p.starts[0].sampling.stop_tokens.resize(2049); }, "is 2049"},
      {[](P p) { p.starts[0].prompt_length = 0; }, "prompt_length is 0"},
      {[](P p) { p.starts[0].computed_tokens = -1; }, "computed_tokens is -1"},
      {[](P p) { p.starts.push_back(Prompt(1, 50)); }, "slot 1 has two starts"},
      {[](P p) { p.starts[0].sampling.min_tokens = -1; }, "min_tokens is -1"},
      {[](P p) { p.starts[0].sampling.logit_bias.resize(2); }, "two biases"},
      {[](P p) {
         p.starts[0].sampling.logit_bias.push_back({1, kNan});
       },
       "a bias is nan"},
      {[](P p) { kKnobs(p).repetition_penalty = 0; },
       "repetition_penalty is 0"},
      {[](P p) { kKnobs(p).presence_penalty = kNan; },
       "presence_penalty is nan"},
      {[](P p) { kKnobs(p).frequency_penalty = -Limits::infinity(); },
       "frequency_penalty is -inf"},
      {[](P p) { kKnobs(p).temperature = -1; }, "temperature is -1"},
      {[](P p) { kKnobs(p).temperature = kNan; }, "temperature is nan"},
      {[](P p) { kKnobs(p).top_k = -1; }, "top_k is -1"},
      {[](P p) { kKnobs(p).top_p = 1.5; }, "top_p is 1.5"},
      {[](P p) { kKnobs(p).min_p = 2; }, "min_p is 2"},
      {[](P p) { kKnobs(p).choice_index = -1; }, "choice_index is -1"},
      {[](P p) { p.block_edits[0].slot = 4; }, "a slot is 4"},
      {[](P p) { p.block_edits[0].group = -1; }, "a cache group is -1"},
      {[](P p) { p.block_edits[0].index = -1; }, "index is -1"},
      {[](P p) { p.block_edits[0].block = -2; }, "a block is -2"},
      {[](P p) { p.chunks[1].slot = 3; }, "slot 3 has no sequence"},
      {[](P p) { p.block_edits[0].slot = 0; }, "slot 0 has no sequence"},
      {[](P p) { p.block_edits[0].group = 1; }, "a cache group is 1"},
      {[](P p) { p.block_edits[0].index = 3; }, "index is 3"},
      {[](P p) { p.block_edits[0].block = kNumBlocks; }, "a block is 400"},
      {[](P p) { p.block_edits[0].block = kNoBlock; }, "slot 1 lacks block 0"},
      {[](P p) { p.block_edits.pop_back(); }, "slot 2 lacks block 0"},
      {[](P p) { p.chunks.clear(); }, "the step's length is 0"},
      {[](P p) { p.chunks[1].num_tokens = 41; }, "the step's length is 91"},
      {[](P p) { p.chunks[0].num_tokens = 51; }, "a chunk's length is 51"},
      {[](P p) { p.chunks[0].num_tokens = 0; }, "a chunk's length is 0"},
      {[](P p) { p.chunks[0].yield = Yield::kNothing; }, "another yield"},
      {[](P p) { p.chunks[1].yield = Yield::kTokens; }, "another yield"},
      {[](P p) { p.chunks[0].num_drafts = 1; }, "a chunk's drafts is 1"},
      {[](P p) { p.chunks[1].slot = 1; }, "slot 1 has two chunks"},
      {[](P p) { p.chunks[1].slot = -1; }, "a slot is -1"},
  };
  for (const auto& [spoil, words] : cases) {
    EXPECT_TRUE(FailsWith(run(spoil), words)) << words;
  }
}

TEST(SlotTableTest, AChunkAfterDraftsNeedsTheBlocksOfBothBounds) {
  const auto begin = [](const BlockEdit& edit) {
    SlotTable slots({.vocab_size = 101,
                     .max_model_len = 96,
                     .max_seqs = 1,
                     .max_batch_tokens = 16,
                     .max_drafts = 4,
                     .block_size = 4,
                     .num_blocks = 9,
                     .cache_groups = {CacheSpec::Window(6)}});
    const StepPlan first = {
        .starts = {Prompt(0, 8)},
        .block_edits = {{0, 0, 0, 0}, {0, 0, 1, 1}, {0, 0, 2, 2}},
        .chunks = {{0, 8, Yield::kTokens, 4}}};
    QUIRE_RETURN_IF_ERROR(slots.Begin(first));
    slots.Commit(first);
    // Its token is at 8 and sees from 3 if no draft stands, and at 12 if all
    // do.
    return slots.Begin(
        {.block_edits = {{0, 0, 3, 3}, edit}, .chunks = {{0, 1}}});
  };
  EXPECT_OK(begin({0, 0, 4, kNoBlock}));
  EXPECT_TRUE(FailsWith(begin({0, 0, 0, kNoBlock}), "lacks block 0"));
  EXPECT_TRUE(FailsWith(begin({0, 0, 3, kNoBlock}), "lacks block 3"));
}

TEST(SlotTableTest, AWindowNeedsItsBlocksAndNoEarlierOne) {
  const auto begin = [](int32_t computed, int32_t first_block) {
    SlotTable slots({.vocab_size = 101,
                     .max_model_len = 96,
                     .max_seqs = 1,
                     .max_batch_tokens = 8,
                     .block_size = 4,
                     .num_blocks = 9,
                     .cache_groups = {CacheSpec::Window(6)}});
    StepPlan plan = {.starts = {Prompt(0, 20)},
                     .chunks = {{0, 2, Yield::kNothing}}};
    plan.starts[0].computed_tokens = computed;
    for (int32_t i = first_block; i < 5; ++i)
      plan.block_edits.push_back({0, 0, i, i});
    return slots.Begin(plan);
  };
  EXPECT_OK(begin(13, 2));  // It sees positions 8 to 13.
  EXPECT_TRUE(FailsWith(begin(12, 2), "lacks block 1"));
  EXPECT_OK(begin(12, 1));
}

}  // namespace
}  // namespace quire::worker
