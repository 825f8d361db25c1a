// What prefix caching and windows ask of a worker, on every back end: blocks
// are shared, given up and handed on while two steps are in flight.

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <vector>

#include "common/rounding.h"
#include "tests/support/backend_test.h"
#include "tests/support/status_matchers.h"
#include "tests/worker/rank.h"

namespace quire::worker {
namespace {

using kernels::BackendKind;
using kernels::DType;

constexpr int kWindow = 21;
constexpr int kHeadDim = 16;  // The CPU can keep it in tiles.
constexpr int kSuffix = 26;   // Longer than the window.
constexpr int kNewTokens = 5;
constexpr int kChunk = 7;
// The first stands only at the start of the prefix, the second in no prompt.
constexpr TokenId kInPrefix = 101;
constexpr TokenId kUnseen = 102;

int FirstBlockKept(int position, int window, int block_size) {
  return window == 0 ? 0 : std::max(0, position - window + 1) / block_size;
}

// Its first token is kUnseen only if the penalty counts the whole prefix.
SlotStart Branch(SlotId slot, int prefix) {
  SlotStart start = Prompt(slot, prefix + kSuffix);
  start.tokens[0] = kInPrefix;
  for (int i = prefix; i < prefix + kSuffix; ++i) {
    start.tokens[i] = 1 + (start.tokens[i] + slot) % 100;
  }
  start.sampling.knobs.repetition_penalty = 4;
  start.sampling.logit_bias = {{kInPrefix, 100}, {kUnseen, 50}};
  return start;
}

// Plays the scheduler for two slots, with a step always in flight. Whatever
// block no table holds is NaN, and the one given up last is the next taken.
class Driver {
 public:
  explicit Driver(Rank& rank)
      : rank_(rank),
        groups_(rank.options.limits.cache_groups),
        block_size_(rank.options.limits.block_size),
        nans_(rank.options.kv.BlockBytes(), '\xff'),
        holders_(rank.options.limits.num_blocks) {
    for (BlockId block = 0; block < std::ssize(holders_); ++block) Free(block);
  }

  // It shares the other slot's blocks for its `computed_tokens`.
  void Start(const SlotStart& start) {
    plan_.starts.push_back(start);
    sequences_[start.slot] = {.length = start.prompt_length,
                              .computed = start.computed_tokens};
    for (int group = 0; group < std::ssize(groups_); ++group) {
      for (int i = FirstKept(start.slot, group);
           i < start.computed_tokens / block_size_; ++i) {
        const BlockId block = sequences_[1 - start.slot].tables[group].at(i);
        Hold(start.slot, group, i, block);
        Read(block, shared_[block].before);
      }
    }
  }

  // Each unfinished slot computes at most so many tokens. False if none is
  // left.
  bool Step(int max_tokens, bool gives_up) {
    for (SlotId slot = 0; slot < 2 && gives_up; ++slot) GiveUpBlocks(slot);
    for (SlotId slot = 0; slot < 2; ++slot) AddChunk(slot, max_tokens);
    const bool launches = !plan_.chunks.empty();
    if (launches) {
      EXPECT_OK(rank_.runner->Launch(plan_));
    }
    plan_ = {.epoch = kEpoch, .step = plan_.step + 1};
    while (rank_.runner->in_flight() > (launches ? 1 : 0)) {
      const StepResult result = rank_.AwaitResult().value();
      for (const SlotResult& part : result.slots) {
        answers_[part.slot].push_back(part);
      }
    }
    return launches;
  }

  // From when each was shared until its last holder let go, or until now.
  void ExpectSharedBlocksUnchanged() {
    for (auto& [block, bytes] : shared_) KeepLastBytes(block);
    ASSERT_OK(rank_.backend->Wait());
    ASSERT_FALSE(shared_.empty());
    for (const auto& [block, bytes] : shared_) {
      EXPECT_TRUE(bytes.before != nans_) << "block " << block;
      EXPECT_TRUE(bytes.before == bytes.after) << "block " << block;
    }
  }

  const std::vector<SlotResult>& answers(SlotId slot) const {
    return answers_[slot];
  }
  int blocks_given_up() const { return blocks_given_up_; }

 private:
  struct Sequence {
    int length = 0;  // Of the prompt; 0 if the slot is empty.
    int computed = 0;
    std::array<std::map<int, BlockId>, 2> tables;
  };

  struct Snapshots {
    std::vector<char> before;
    std::vector<char> after;
  };

  int FirstKept(SlotId slot, int group) const {
    return FirstBlockKept(sequences_[slot].computed, groups_[group].window,
                          block_size_);
  }

  void GiveUpBlocks(SlotId slot) {
    for (int group = 0; group < std::ssize(groups_); ++group) {
      std::map<int, BlockId>& table = sequences_[slot].tables[group];
      while (!table.empty() && table.begin()->first < FirstKept(slot, group)) {
        const auto [index, block] = *table.begin();
        table.erase(table.begin());
        plan_.block_edits.push_back({slot, group, index, kNoBlock});
        ++blocks_given_up_;
        if (--holders_[block] == 0) Free(block);
      }
    }
  }

  void AddChunk(SlotId slot, int max_tokens) {
    Sequence& sequence = sequences_[slot];
    if (sequence.length == 0 ||
        sequence.computed == sequence.length + kNewTokens - 1)
      return;
    const int count =
        std::clamp(sequence.length - sequence.computed, 1, max_tokens);
    for (int i = DivideUp(sequence.computed, block_size_);
         i * block_size_ < sequence.computed + count; ++i) {
      for (int group = 0; group < std::ssize(groups_); ++group) {
        Hold(slot, group, i, free_.back());
        free_.pop_back();
      }
    }
    sequence.computed += count;
    plan_.chunks.push_back({slot, count,
                            sequence.computed < sequence.length
                                ? Yield::kNothing
                                : Yield::kTokens});
  }

  void Hold(SlotId slot, int group, int index, BlockId block) {
    sequences_[slot].tables[group][index] = block;
    plan_.block_edits.push_back({slot, group, index, block});
    ++holders_[block];
  }

  // Transfers take their turn after the step in flight, and nothing waits.

  void Free(BlockId block) {
    KeepLastBytes(block);
    rank_.backend->Upload(nans_.data(), std::ssize(nans_), BytesOf(block));
    free_.push_back(block);
  }

  void KeepLastBytes(BlockId block) {
    const auto found = shared_.find(block);
    if (found != shared_.end() && found->second.after.empty())
      Read(block, found->second.after);
  }

  void Read(BlockId block, std::vector<char>& bytes) {
    bytes.resize(nans_.size());
    rank_.backend->Download(BytesOf(block), std::ssize(bytes), bytes.data());
  }

  char* BytesOf(BlockId block) const {
    return static_cast<char*>(rank_.runner->pool().caches()[0].view.keys) +
           block * nans_.size();
  }

  Rank& rank_;
  const std::vector<CacheSpec> groups_;
  const int block_size_;
  const std::vector<char> nans_;  // One block of them, in any type.
  std::vector<int> holders_;
  std::vector<BlockId> free_;
  std::map<BlockId, Snapshots> shared_;
  std::array<Sequence, 2> sequences_;
  std::array<std::vector<SlotResult>, 2> answers_;
  StepPlan plan_ = {.epoch = kEpoch};
  int blocks_given_up_ = 0;
};

class SharedBlocksTest : public kernels::BackendTest {
 protected:
  // Layer 0 sees everything, and layer 1 the window.
  void SetUp() override {
    TinyModel tiny("qwen2", 2, 1, kUnseen + 1, kHeadDim);
    tiny.config.insert({{"use_sliding_window", "true"},
                        {"sliding_window", std::to_string(kWindow)},
                        {"max_window_layers", "1"}});
    tiny.Write(folder_);
  }

  void Start(int block_size, int prefix, Rank& rank) const {
    const int length = prefix + kSuffix + kNewTokens;
    rank.backend = GetParam().make(DType::kBf16, 2);
    rank.kv_dtype = DType::kBf16;
    rank.options.limits.num_blocks = 4 * DivideUp(length, block_size);
    rank.options.limits.max_model_len = length;
    rank.options.limits.max_seqs = 2;
    rank.options.limits.max_batch_tokens = length;
    rank.options.graph_rows = GetParam().is_cuda ? 2 : 0;
    ASSERT_OK(rank.Start(folder_, block_size));
  }

  // A sequence alone, with a whole prompt in one step and all its blocks kept.
  void ExpectAsWhenAlone(const SlotStart& start, int prefix,
                         const std::vector<SlotResult>& answers) const {
    Rank rank;
    ASSERT_NO_FATAL_FAILURE(Start(32, prefix, rank));
    Driver alone(rank);
    alone.Start(start);
    while (alone.Step(start.prompt_length, /*gives_up=*/false)) {
    }
    const std::vector<SlotResult>& expected = alone.answers(start.slot);
    ASSERT_EQ(answers.size(), kNewTokens);
    for (int i = 0; i < kNewTokens; ++i) {
      ASSERT_EQ(answers[i].tokens, NewTokens{i == 0 ? kUnseen : kInPrefix})
          << answers[i].error;
      EXPECT_NEAR(answers[i].logprobs.at(0).logprob,
                  expected.at(i).logprobs.at(0).logprob, 0.05);
    }
    if (GetParam().batch_invariant_matmul) {
      EXPECT_EQ(answers, expected);
    }
  }

  // Slot 1 reads in step 1 what slot 0 writes in step 0.
  void ExpectAHitToChangeNothing(int block_size, int prefix) const {
    Rank rank;
    ASSERT_NO_FATAL_FAILURE(Start(block_size, prefix, rank));
    Driver driver(rank);
    driver.Start(Branch(0, prefix));
    driver.Step(prefix, /*gives_up=*/true);
    SlotStart hit = Branch(1, prefix);
    hit.computed_tokens = prefix;
    driver.Start(hit);
    while (driver.Step(kChunk, /*gives_up=*/true)) {
    }
    EXPECT_GE(driver.blocks_given_up(), 2);
    driver.ExpectSharedBlocksUnchanged();
    for (const SlotId slot : {0, 1}) {
      ExpectAsWhenAlone(Branch(slot, prefix), prefix, driver.answers(slot));
    }
  }

 private:
  TempFolder folder_;
};

std::vector<BackendKind> Backends() {
  std::vector<BackendKind> kinds = kernels::BackendsUnderTest();
  kinds.resize(1);  // The best target, or bf16: addressing is the same in all.
  if (!kinds[0].is_cuda) kinds.push_back(kernels::ReferenceKind());
  return kinds;
}

INSTANTIATE_TEST_SUITE_P(Backends, SharedBlocksTest,
                         testing::ValuesIn(Backends()),
                         testing::PrintToStringParamName());

TEST_P(SharedBlocksTest, BlocksOfOneToken) { ExpectAHitToChangeNothing(1, 45); }

TEST_P(SharedBlocksTest, BlocksThatTilesStraddle) {
  ExpectAHitToChangeNothing(24, 72);
}

TEST_P(SharedBlocksTest, BlocksThatAreTiles) {
  ExpectAHitToChangeNothing(16, 80);
}

TEST_P(SharedBlocksTest, BlocksLargerThanASplit) {
  ExpectAHitToChangeNothing(768, 768);
}

// NaN shows only the loads that reach a result. Here the table's earlier
// entries lie terabytes past the pool, so that any load through them is a
// fault.
TEST_P(SharedBlocksTest, NoLoadTouchesABlockBeforeTheWindow) {
  constexpr BlockId kFarAway = 1 << 30;
  constexpr int kLength = 1536;
  constexpr int kMaxRows = 70;
  for (const int block_size : {1, 16, 24, 768}) {
    kernels::TestDevice device(GetParam(), DType::kBf16);
    const kernels::KvShape shape = {DType::kBf16, block_size, 1, kHeadDim};
    ASSERT_OK(device->Reserve({.tokens = kMaxRows,
                               .vocab_size = 1,
                               .seqs = 1,
                               .kv_len = kLength,
                               .q_heads = 2,
                               .kv = shape}));
    const int64_t stride = std::max<int64_t>(shape.BlockBytes(), 1024);
    const int blocks = kLength / block_size;
    void* pool = device.Put(kernels::TestDevice::Encode(
        kernels::RandomValues(blocks * stride / 2, 1), DType::kBf16));
    const std::vector<float> queries =
        kernels::RandomValues(kMaxRows * 2 * kHeadDim, 2);
    const kernels::MatrixView q = device.PutActivations(queries, 2 * kHeadDim);
    const kernels::MatrixView out =
        device.PutActivations(queries, 2 * kHeadDim);
    const auto attend = [&](int position, int rows, int first_block) {
      std::vector<BlockId> table(blocks);
      std::iota(table.begin(), table.end(), 0);
      std::fill_n(table.begin(), first_block, kFarAway);
      const kernels::AttentionParams params = {
          .q = q.Rows(0, rows),
          .out = out.Rows(0, rows),
          .q_heads = 2,
          .cache = device->ViewKvCache(shape, pool, stride),
          .batch = {.num_seqs = 1,
                    .q_starts = device.Put(std::vector{0, rows}),
                    .kv_lens = device.Put(std::vector{position + rows}),
                    .block_tables = device.Put(table),
                    .block_table_stride = blocks},
          .window_left = kWindow - 1};
      device->PlanAttention(params);
      device->Attention(params);
      return device.GetMatrix(params.out);
    };
    // Windows that begin at, just after and just before the edges of blocks,
    // tiles and splits.
    for (const int first_key : {24, 25, 47, 48, 255, 504, 512, 768, 769, 792}) {
      for (const int rows : {1, kMaxRows}) {
        const int position = first_key + kWindow - 1;
        EXPECT_EQ(attend(position, rows,
                         FirstBlockKept(position, kWindow, block_size)),
                  attend(position, rows, 0))
            << "blocks of " << block_size << ", key " << first_key;
      }
    }
  }
}

}  // namespace
}  // namespace quire::worker
