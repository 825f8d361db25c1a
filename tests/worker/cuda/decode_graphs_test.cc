// Steps on a CUDA device, real or emulated: what only graphs, padding and two
// steps in flight can get wrong. The end-to-end tests check the answers.

#include <algorithm>
#include <numeric>
#include <set>
#include <string>
#include <vector>

#include "kernels/cuda_module.h"
#include "tests/gpu_emulator/driver/counters.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/rank.h"
#include "tests/worker/runtime/masks/masked_rank.h"

namespace quire::worker {
namespace {

constexpr int kSeqs = 8;
constexpr int kBlockSize = 8;

// Slot s has block s, and a prompt of 1 + s % 3 tokens.
StepPlan Prefill() {
  StepPlan plan = {.epoch = kEpoch};
  for (SlotId slot = 0; slot < kSeqs; ++slot) {
    plan.starts.push_back(Prompt(slot, 1 + slot % 3));
    plan.starts.back().tokens[0] += slot;
    plan.block_edits.push_back({.slot = slot, .block = slot});
    plan.chunks.push_back({slot, 1 + slot % 3});
  }
  return plan;
}

StepPlan Decode(uint64_t step, const std::vector<SlotId>& slots) {
  StepPlan plan = {.epoch = kEpoch, .step = step};
  for (const SlotId slot : slots) plan.chunks.push_back({slot, 1});
  return plan;
}

// Five rows, in another order, between two full batches.
std::vector<StepPlan> Plans() {
  std::vector<SlotId> all(kSeqs);
  std::iota(all.begin(), all.end(), 0);
  return {Prefill(), Decode(1, all), Decode(2, {6, 1, 4, 2, 3}),
          Decode(3, all)};
}

class DecodeGraphsTest : public testing::Test {
 protected:
  void SetUp() override {
    // As in real models, every width is a multiple of 8.
    TinyModel("llama", 4, 2, 101, TinyModel::kHeadDim, 96).Write(folder_);
    ASSERT_NO_FATAL_FAILURE(Start(rank, kSeqs));
  }

  void Start(Rank& fresh, int graph_rows) const {
    ASSERT_OK_AND_ASSIGN(const auto* cuda, kernels::LoadCudaModule());
    ASSERT_OK_AND_ASSIGN(fresh.backend, cuda->MakeBackend({}));
    fresh.options.limits.num_blocks = kSeqs + 1;
    fresh.options.limits.max_seqs = kSeqs;
    fresh.options.graph_rows = graph_rows;
    ASSERT_OK(fresh.Start(folder_, kBlockSize));
  }

  // The first layer's keys are where the pool begins.
  void* Pool() const { return rank.runner->pool().caches()[0].view.keys; }
  int64_t PoolBytes() const {
    return rank.options.limits.num_blocks * rank.options.kv.BlockBytes();
  }

  // No K or V is ever this, which is NaN.
  static constexpr uint16_t kUnwritten = 0xffff;

  void PoisonPool() const {
    const std::vector<uint16_t> poison(PoolBytes() / 2, kUnwritten);
    rank.backend->Upload(poison.data(), PoolBytes(), Pool());
    ASSERT_OK(rank.backend->Wait());
  }

  std::vector<uint16_t> ReadPool() const {
    std::vector<uint16_t> elements(PoolBytes() / 2);
    rank.backend->Download(Pool(), PoolBytes(), elements.data());
    EXPECT_OK(rank.backend->Wait());
    return elements;
  }

  // Adds where in the pool one token's K and V are.
  void AddElementsOf(BlockId block, int token, std::set<int64_t>& all) const {
    for (const LayerCache& cache : rank.runner->pool().caches()) {
      const kernels::KvCacheView& view = cache.view;
      for (void* base : {view.keys, view.values}) {
        for (int head = 0; head < view.shape.kv_heads; ++head) {
          const int64_t first = static_cast<uint16_t*>(base) -
                                static_cast<uint16_t*>(Pool()) +
                                view.Offset(block, token, head);
          for (int i = 0; i < view.shape.head_dim; ++i) all.insert(first + i);
        }
      }
    }
  }

  Rank rank;

 private:
  TempFolder folder_;
};

TEST_F(DecodeGraphsTest, FiveRowsInAnEightRowGraphChangeNoOtherKvByte) {
  ASSERT_EQ(rank.runner->num_graphs(), 4);  // Of 1, 2, 4 and 8 rows.
  PoisonPool();
  const std::vector<StepPlan> plans = Plans();
  ASSERT_OK(rank.Run(plans[0]));
  ASSERT_OK(rank.Run(plans[1]));
  const std::vector<uint16_t> before = ReadPool();
  ASSERT_OK(rank.Run(plans[2]));
  const std::vector<uint16_t> after = ReadPool();
  EXPECT_EQ(rank.runner->graph_steps(), 2);

  std::set<int64_t> changed;
  for (int64_t i = 0; i < std::ssize(after); ++i) {
    if (after[i] != before[i]) changed.insert(i);
  }
  std::set<int64_t> expected;
  for (const Chunk& chunk : plans[2].chunks) {
    AddElementsOf(chunk.slot, 2 + chunk.slot % 3, expected);
  }
  EXPECT_EQ(changed, expected);
}

TEST_F(DecodeGraphsTest, TwoGraphsInFlightAgreeWithEagerStepsOneAtATime) {
  Rank eager;
  ASSERT_NO_FATAL_FAILURE(Start(eager, 0));
  const std::vector<StepPlan> plans = Plans();
  ASSERT_OK(rank.runner->Launch(plans[0]));
  for (size_t step = 0; step < plans.size(); ++step) {
    if (step + 1 < plans.size()) {
      ASSERT_OK(rank.runner->Launch(plans[step + 1]));
    }
    ASSERT_OK_AND_ASSIGN(const StepResult result, rank.AwaitResult());
    ASSERT_OK_AND_ASSIGN(const StepResult expected, eager.Run(plans[step]));
    ASSERT_EQ(result.slots.size(), plans[step].chunks.size());
    for (size_t i = 0; i < result.slots.size(); ++i) {
      EXPECT_EQ(result.slots[i].slot, expected.slots[i].slot);
      EXPECT_EQ(result.slots[i].tokens, expected.slots[i].tokens);
      // cuBLAS may sum five rows in another order than eight.
      EXPECT_NEAR(result.slots[i].logprobs.at(0).logprob,
                  expected.slots[i].logprobs.at(0).logprob, 0.02);
    }
  }
  EXPECT_EQ(rank.runner->graph_steps(), 3);
  EXPECT_EQ(eager.runner->graph_steps(), 0);
}

// The emulator runs a kernel only when the host waits for it.
TEST_F(DecodeGraphsTest, LaunchingNeverWaitsForTheDevice) {
  if (!emulator::TakeLaunchCounters()) GTEST_SKIP() << "needs the emulator";
  std::vector<StepPlan> plans = Plans();
  plans[0].starts[0].sampling.logit_bias = {{9, 100}, {100, 50}};
  plans[0].starts[0].sampling.stop_tokens = {9};
  plans[0].starts[0].sampling.min_tokens = 1;
  ASSERT_OK(rank.runner->Launch(plans[0]));
  ASSERT_OK(rank.runner->Launch(plans[1]));
  EXPECT_TRUE(emulator::TakeLaunchCounters()->empty());

  for (const TokenId token : {100, 9}) {
    ASSERT_OK_AND_ASSIGN(const StepResult result, rank.AwaitResult());
    EXPECT_EQ(result.slots.at(0).tokens, NewTokens{token});
  }
  EXPECT_FALSE(emulator::TakeLaunchCounters()->empty());
}

TEST_F(DecodeGraphsTest, MasksFollowTheTokensOfTheGraphStillInFlight) {
  GrammarHost host(2);
  Rank masked;
  masked.options.masks = Letters(host, 101);
  ASSERT_NO_FATAL_FAILURE(Start(masked, kSeqs));
  StepPlan plan = {.epoch = kEpoch};
  AddSequence(0, "", plan);
  AddSequence(1, "wxyz", plan);
  AddSequence(2, "abc", plan);
  Outputs outputs = Generate(masked, plan, 4);
  EXPECT_EQ(TextOf(outputs[1]), "wxyz");
  EXPECT_EQ(TextOf(outputs[2]), "abc.");
  EXPECT_EQ(masked.runner->graph_steps(), 4);
}

// cuBLAS launches nothing that the emulator counts, so the products are counted
// too.
TEST_F(DecodeGraphsTest, ALayerIsAtMostSixLaunches) {
  if (!emulator::TakeLaunchCounters()) GTEST_SKIP() << "needs the emulator";
  const std::vector<StepPlan> plans = Plans();
  ASSERT_OK(rank.Run(plans[0]));
  emulator::TakeLaunchCounters();
  ASSERT_OK(rank.Run(plans[1]));
  const auto launches = *emulator::TakeLaunchCounters();
  std::vector<int> products;
  for (int i = 0; i < std::ssize(launches); ++i) {
    if (launches[i].kernel.find("DenseGemmKernel") != std::string::npos) {
      products.push_back(i);
    }
  }
  // Four in each layer, and the head.
  ASSERT_EQ(products.size(), 4 * TinyModel::kLayers + 1);
  // From the first layer's output projection to the second's, which leaves out
  // what a step launches only once.
  EXPECT_LE(products[5] - products[1], 6);
}

}  // namespace
}  // namespace quire::worker
