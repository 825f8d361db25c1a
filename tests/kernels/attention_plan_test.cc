#include <vector>

#include "gtest/gtest.h"
#include "kernels/cpu/attention/plan.h"

namespace quire::kernels {
namespace {

constexpr int kBlockSize = 32;
constexpr int kTableWidth = 256;
constexpr int kKvHeads = 5;
constexpr int kGroupSize = 3;
constexpr int64_t kAnyStates = 1 << 20;

class AttentionPlanTest : public testing::Test {
 protected:
  // Adds a sequence that holds the blocks of `parent` for `shared` tokens.
  int Add(int q_len, int kv_len, int parent = 0, int shared = 0) {
    const int seq = kv_lens_.size();
    q_starts_.push_back(q_starts_.back() + q_len);
    kv_lens_.push_back(kv_len);
    for (int i = 0; i < kTableWidth; ++i) {
      // Ids that fall, so that the order of the batch is not theirs.
      tables_.push_back(i < shared / kBlockSize
                            ? tables_[parent * kTableWidth + i]
                            : 100000 - std::ssize(tables_));
    }
    return seq;
  }

  const AttentionPlan& Plan(int threads = 2, int64_t max_states = kAnyStates) {
    params_.batch = {static_cast<int32_t>(kv_lens_.size()), q_starts_.data(),
                     kv_lens_.data(), tables_.data(), kTableWidth};
    return planner_.Plan(params_, threads, max_states);
  }

  // The keys of a kv-head's passes, and of them those that are not at hand.
  struct Keys {
    int passed = 0;
    int fetched = 0;
  };
  Keys CountKeys(int threads = 2) {
    const AttentionPlan& plan = Plan(threads);
    Keys keys;
    for (const AttentionTask& task : plan.tasks) {
      for (const AttentionPass& pass : plan.PassesOf(task)) {
        keys.passed += pass.keys.end - pass.keys.begin;
        keys.fetched += pass.keys.end - pass.first_new_key;
      }
    }
    return {keys.passed / kKvHeads, keys.fetched / kKvHeads};
  }

  AttentionParams params_{
      .q_heads = kGroupSize * kKvHeads,
      .cache = {.shape = {DType::kBf16, kBlockSize, kKvHeads, 64}}};
  std::vector<int32_t> q_starts_ = {0};
  std::vector<int32_t> kv_lens_;
  std::vector<int32_t> tables_;
  AttentionPlanner planner_;
};

TEST_F(AttentionPlanTest, CutsALongContextOnlyForThreadsAndWithinItsMemory) {
  params_.q_heads = kGroupSize;
  params_.cache.shape.kv_heads = 1;
  Add(1, 32 * kKvSplit);
  EXPECT_EQ(Plan(2, 96).tasks.size(), 16);
  EXPECT_EQ(Plan(2, 96).merges.size(), 1);
  EXPECT_EQ(Plan(2, 95).tasks.size(), 1);
  EXPECT_EQ(Plan(1, 96).tasks.size(), 1);
  EXPECT_TRUE(Plan(1, 96).merges.empty());
}

TEST_F(AttentionPlanTest, ReadsASystemPromptOnceForSixteenStreams) {
  for (int seq = 0; seq < 16; ++seq) Add(1, 1100, 0, seq == 0 ? 0 : 1000);
  for (const int threads : {1, 2, 3, 8}) {
    // Three whole splits are shared, and 224 keys of the fourth.
    EXPECT_EQ(CountKeys(threads).passed, 768 + 16 * (1100 - 768));
    EXPECT_EQ(CountKeys(threads).fetched, 992 + 16 * (1100 - 992));
  }
  EXPECT_EQ(Plan(2).merges.size(), 1) << "only the odd head is cut";
}

TEST_F(AttentionPlanTest, FindsFamiliesAndNestedPrefixesInAnyOrder) {
  const int a = Add(1, 1030);
  const int b = Add(1, 600);
  Add(1, 300, a, 256);
  Add(4, 610, b, 512);
  Add(1, 700);
  const int c = Add(1, 800, a, 512);
  Add(1, 1025, a, 1024);
  Add(1, 770, c, 768);
  const int distinct = 1030 + 600 + 44 + 98 + 700 + 288 + 1 + 2;
  EXPECT_EQ(CountKeys().passed, distinct);
}

TEST_F(AttentionPlanTest, DecodesShareBesideAPromptThatDoesNot) {
  Add(1, 520);
  Add(200, 712, 0, 512);
  Add(1, 530, 0, 512);
  // The prompt's 600 rows make four tasks, of 50 tokens each.
  EXPECT_EQ(CountKeys().passed, 520 + 18 + (562 + 612 + 662 + 712));
}

TEST_F(AttentionPlanTest, AFamilyTooLargeForOneTaskMakesTwo) {
  constexpr int kSeqs = kMaxTaskRows / kGroupSize + 5;
  for (int seq = 0; seq < kSeqs; ++seq) Add(1, 257, 0, seq == 0 ? 0 : 256);
  EXPECT_EQ(CountKeys().passed, 2 * 256 + kSeqs);
}

TEST_F(AttentionPlanTest, SlidWindowsAndKeyOffsetsShareNothing) {
  Add(1, 600);
  Add(1, 600, 0, 512);
  params_.window_left = 599;
  EXPECT_EQ(CountKeys().fetched, 600 + 88);
  params_.window_left = 598;
  EXPECT_EQ(CountKeys().fetched, 2 * 599);

  params_.window_left = kNoWindow;
  params_.rope.pairs = RopePairs::kHalfSplit;
  EXPECT_EQ(CountKeys().fetched, 600 + 88);
  const int32_t offsets[] = {0, 1};
  params_.rope.k_offsets = offsets;
  EXPECT_EQ(CountKeys().fetched, 2 * 600);
}

TEST_F(AttentionPlanTest, PlansAgainOnlyWhenTheBatchChanges) {
  Add(1, 600);
  Add(1, 600, 0, 512);
  EXPECT_EQ(CountKeys().passed, 600 + 88);
  Plan();
  EXPECT_EQ(planner_.plans_made(), 1);
  tables_[kTableWidth + 256 / kBlockSize] = 7;
  EXPECT_EQ(CountKeys().passed, 600 + 344);
  ++kv_lens_[0];
  EXPECT_EQ(CountKeys().passed, 601 + 344);
  EXPECT_EQ(planner_.plans_made(), 3);
}

}  // namespace
}  // namespace quire::kernels
