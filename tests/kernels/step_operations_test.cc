// The operations of kernels/step_params.h, against values worked out by hand.

#include <numeric>
#include <vector>

#include "tests/support/backend_test.h"

namespace quire::kernels {
namespace {

using Ints = std::vector<int32_t>;

class StepOperationsTest : public BackendTest {
 protected:
  static constexpr int kStride = 8;

  // Slot s has the tokens 10 * (s + 1) and up. 1, 0 and 3 of them have KV.
  SlotsView ThreeSlots() {
    Ints tokens(3 * kStride);
    for (int i = 0; i < 3 * kStride; ++i)
      tokens[i] = 10 * (i / kStride + 1) + i % kStride;
    return {device_.Put(Ints{1, 0, 3}), device_.Put(tokens), kStride};
  }

  TestDevice device_{GetParam()};
};

TEST_P(StepOperationsTest, ScatterWritesAsManyAsItIsTold) {
  Ints values(1000);
  std::iota(values.begin(), values.end(), 1);
  std::vector<int64_t> indices(1000);
  std::iota(indices.rbegin(), indices.rend(), 0);
  int32_t* to = device_.Put(Ints(1000));
  device_->Scatter({.count = 0, .to = to});
  device_->Scatter({999, device_.Put(values), device_.Put(indices), to});
  values.back() = 0;
  EXPECT_EQ(device_.Get(to, 1000), Ints(values.rbegin(), values.rend()));
}

TEST_P(StepOperationsTest, PrepareBatchFollowsTheSlotsLengths) {
  const SlotsView slots = ThreeSlots();
  // The first has 2 tokens of output, of 3 that it must have; the second 1
  // of 1.
  const std::vector<BatchSequence> seqs = {
      {2, 0, 3, 0, 3}, {0, 3, 1, 1, 1}, {}};
  const std::vector<SampleRow> rows = {
      {.history = slots.tokens, .prompt_length = 4, .num_banned = 2},
      {.history = slots.tokens, .prompt_length = 1, .num_banned = 2},
      {}};
  const PrepareBatchParams params = {
      .slots = slots,
      .num_tokens = 5,
      .row_seqs = device_.Put(Ints{0, 0, 0, 1, -1}),
      .num_seqs = 3,
      .seqs = device_.Put(seqs),
      .num_outputs = 3,
      .output_rows = device_.Put(Ints{2, 3, 0}),
      .block_size = 4,
      .num_groups = 2,
      .block_tables = device_.Put(Ints{5, 2, 7, -1, 9, 1, 3, -1}),
      .group_stride = 4,
      .table_stride = 2,
      .token_ids = device_.Put(Ints(5, 99)),
      .positions = device_.Put(Ints(5, 99)),
      .cache_slots = device_.Put(std::vector<int64_t>(10, 99)),
      .kv_lens = device_.Put(Ints(3, 99)),
      .sample_rows = device_.Put(rows)};
  device_->PrepareBatch(params);

  EXPECT_EQ(device_.Get(params.positions, 5), (Ints{3, 4, 5, 1, 0}));
  EXPECT_EQ(device_.Get(params.token_ids, 5), (Ints{33, 34, 35, 11, 0}));
  EXPECT_EQ(device_.Get(params.kv_lens, 3), (Ints{6, 2, 0}));
  EXPECT_EQ(device_.Get(params.cache_slots, 10),
            (std::vector<int64_t>{23, 8, 9, 29, -1, 39, 4, 5, 13, -1}));
  Ints lengths;
  Ints bans;
  for (const SampleRow& row : device_.Get(params.sample_rows, 3)) {
    lengths.push_back(row.length);
    bans.push_back(row.num_banned);
  }
  EXPECT_EQ(lengths, (Ints{6, 2, 0}));
  EXPECT_EQ(bans, (Ints{2, 0, 0}));
}

TEST_P(StepOperationsTest, AdvanceSlotsAppendsOnlyWhatWasDrawn) {
  const SlotsView slots = ThreeSlots();
  Ints tokens = device_.Get(slots.tokens, 3 * kStride);
  const std::vector<BatchSequence> seqs = {{2, 0, 3, 1}, {0, 3, 2, -1}, {}};
  device_->AdvanceSlots(
      {slots, 3, device_.Put(seqs), device_.Put(Ints{77, 88})});
  EXPECT_EQ(device_.Get(slots.lengths, 3), (Ints{3, 0, 6}));
  tokens[2 * kStride + 6] = 88;
  EXPECT_EQ(device_.Get(slots.tokens, 3 * kStride), tokens);
}

// On a GPU, this many sequences take several blocks of threads.
TEST_P(StepOperationsTest, ALargeBatchComputesTheTokensThatItDrew) {
  constexpr int kSeqs = 300;
  Ints indices(kSeqs);
  std::iota(indices.begin(), indices.end(), 0);
  std::vector<BatchSequence> host_seqs;
  std::vector<int64_t> cache_slots;
  for (const int s : indices) {
    host_seqs.push_back({kSeqs - 1 - s, s, 1, s});
    cache_slots.push_back(2 * s + 1);
  }
  const SlotsView slots = {device_.Put(Ints(kSeqs)),
                           device_.Put(Ints(2 * kSeqs, -1)), 2};
  const int32_t* const counting = device_.Put(indices);
  const PrepareBatchParams params = {
      .slots = slots,
      .num_tokens = kSeqs,
      .row_seqs = counting,
      .num_seqs = kSeqs,
      .seqs = device_.Put(host_seqs),
      .block_size = 2,
      .num_groups = 1,
      .block_tables = counting,
      .table_stride = 1,
      .token_ids = device_.Put(Ints(kSeqs)),
      .positions = device_.Put(Ints(kSeqs)),
      .cache_slots = device_.Put(std::vector<int64_t>(kSeqs)),
      .kv_lens = device_.Put(Ints(kSeqs))};
  device_->AdvanceSlots({slots, kSeqs, params.seqs, counting});
  device_->PrepareBatch(params);

  EXPECT_EQ(device_.Get(params.token_ids, kSeqs), indices);
  EXPECT_EQ(device_.Get(params.positions, kSeqs), Ints(kSeqs, 1));
  EXPECT_EQ(device_.Get(params.kv_lens, kSeqs), Ints(kSeqs, 2));
  EXPECT_EQ(device_.Get(params.cache_slots, kSeqs), cache_slots);
}

QUIRE_TEST_EVERY_BACKEND(StepOperationsTest);

}  // namespace
}  // namespace quire::kernels
