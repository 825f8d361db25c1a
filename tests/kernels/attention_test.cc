#include <vector>

#include "kernels/cpu/attention/kv_split.h"
#include "tests/kernels/attention_case.h"

namespace quire::kernels {
namespace {

class AttentionTest : public BackendTest {
 protected:
  static const std::vector<DType>& KvTypes() { return GetParam().kv_dtypes; }

  // What a server would keep by default.
  static DType NarrowType() { return KvTypes().back(); }

  // Products have the cache's type, unless `product` says.
  static testing::AssertionResult MatchesReference(
      AttentionCase test, std::optional<DType> product = std::nullopt) {
    const DType rounding = product.value_or(test.shape.dtype);
    // The softmax weights are rounded, and so may the output be.
    float tolerance = rounding == DType::kF32   ? 1e-5
                      : rounding == DType::kF16 ? 0x1p-11
                                                : 0x1p-8;
    if (test.out_dtype != DType::kF32) tolerance *= 2;
    TestDevice device(GetParam(), rounding);
    const std::vector<float> actual = RunAttention(device, test);
    test.out_dtype = DType::kF32;
    TestDevice reference(ReferenceKind());
    return AllNear(actual, RunAttention(reference, test), tolerance);
  }
};
QUIRE_TEST_EVERY_BACKEND(AttentionTest);

TEST_P(AttentionTest, DecodesAnAppendedTokenInBlocksOf256) {
  AttentionCase test{.q_heads = 32, .shape = {NarrowType(), 256, 8, 128}};
  for (const uint32_t cached : {101, 145, 110, 119, 70}) {
    test.sequences.push_back({1, static_cast<int>(cached) + 1, cached});
  }
  EXPECT_TRUE(MatchesReference(test));
  // A longer neighbour makes the other tables end in -1.
  test.sequences.push_back({1, 300, 1});
  EXPECT_TRUE(MatchesReference(test));
}

TEST_P(AttentionTest, LengthsAroundBlocksTilesAndSplits) {
  for (const DType dtype : KvTypes()) {
    for (const int block_size : {1, 16, 24, 768}) {
      AttentionCase test{.q_heads = 2, .shape = {dtype, block_size, 1, 16}};
      for (const int length :
           {1, 2, 15, 17, block_size, block_size + 1, 256, 257, 512, 513}) {
        test.sequences.push_back({1, length, static_cast<uint32_t>(length)});
      }
      EXPECT_TRUE(MatchesReference(test))
          << NameOf(dtype) << ", blocks of " << block_size;
    }
  }
}

TEST_P(AttentionTest, AnyHeadRatioAndSize) {
  const std::pair<int, int> ratios_and_sizes[] = {
      {1, 256}, {2, 128}, {3, 64}, {4, 96},  {5, 80},
      {6, 48},  {7, 40},  {16, 7}, {100, 16}};
  for (const auto& [ratio, head_dim] : ratios_and_sizes) {
    if (!GetParam().HasHeadDim(head_dim)) continue;
    for (const DType product : GetParam().product_dtypes) {
      EXPECT_TRUE(MatchesReference({.sequences = {{1, 37, 1}, {3, 20, 2}},
                                    .q_heads = 2 * ratio,
                                    .shape = {NarrowType(), 32, 2, head_dim}},
                                   product))
          << "ratio " << ratio << ", head size " << head_dim;
    }
  }
}

// Short inputs hide the races of a pipeline that has not yet wrapped around.
TEST_P(AttentionTest, ManyTilesAtEachHeadSizeIntoTheActivationType) {
  for (const int head_dim : {64, 80, 96, 128, 256}) {
    EXPECT_TRUE(MatchesReference(
        {.sequences = {{1, 900, 1}, {45, 400, 2}},
         .q_heads = 3,
         .shape = {NarrowType(), 16, 1, head_dim},
         .out_dtype =
             TestDevice(GetParam(), NarrowType())->activation_dtype()}))
        << "head size " << head_dim;
  }
}

TEST_P(AttentionTest, MoreSequencesThanADeviceTakesAtOnce) {
  AttentionCase test{.q_heads = 3, .shape = {NarrowType(), 16, 3, 8}};
  for (uint32_t seq = 0; seq < 300; ++seq) {
    test.sequences.push_back({1, static_cast<int>(1 + seq % 7), seq});
  }
  EXPECT_TRUE(MatchesReference(test));
}

TEST_P(AttentionTest, OneVeryLongSequence) {
  EXPECT_TRUE(MatchesReference({.sequences = {{1, 33000}},
                                .q_heads = 2,
                                .shape = {NarrowType(), 32, 1, 16}}));
}

TEST_P(AttentionTest, RaggedBatchesInEveryLayoutCausalOrNot) {
  for (const auto layout : {CacheLayout::kBackendsOwn, CacheLayout::kTokenMajor,
                            CacheLayout::kHeadMajor}) {
    for (const bool causal : {true, false}) {
      EXPECT_TRUE(MatchesReference(
          {.sequences = {{50, 50, 1}, {1, 300, 2}, {0, 9, 3}, {9, 260, 4}},
           .shape = {NarrowType(), 16, 2, 16},
           .layout = layout,
           .causal = causal}));
    }
  }
}

TEST_P(AttentionTest, SlidingWindowsReadNothingOutside) {
  for (const DType dtype : KvTypes()) {
    for (const int window_left : {0, 1, 16, 41, 300}) {
      EXPECT_TRUE(MatchesReference(
          {.sequences = {{1, 600, 1}, {1, 601, 2}, {20, 265, 3}, {30, 30, 4}},
           .q_heads = 2,
           .shape = {dtype, 16, 1, 16},
           .window_left = window_left}))
          << NameOf(dtype) << ", window " << window_left;
    }
  }
}

TEST_P(AttentionTest, PaddingRowsAreLeftAlone) {
  TestDevice device(GetParam());
  const std::vector<float> out =
      RunAttention(device, {.sequences = {{1, 0}, {1, 5}, {1, 0}},
                            .shape = {NarrowType(), 16, 2, 64}});
  for (size_t i = 0; i < out.size(); ++i) {
    ASSERT_EQ(out[i] == kUntouched, i / (out.size() / 3) != 1) << i;
  }
}

TEST_P(AttentionTest, BlocksPastElementTwoToThe31) {
  for (const auto layout :
       {CacheLayout::kBackendsOwn, CacheLayout::kTokenMajor}) {
    AttentionCase test{.sequences = {{3, 40}},
                       .shape = {NarrowType(), 16, 2, 64},
                       .layout = layout};
    TestDevice device(GetParam());
    const std::vector<float> at_start = RunAttention(device, test);
    test.first_block = (int64_t{1} << 32) / test.shape.BlockBytes() + 1;
    EXPECT_TRUE(AllNear(RunAttention(device, test), at_start, 0));
  }
}

TEST_P(AttentionTest, ASequenceHasTheSameBitsAmongAnyNeighboursAndBlocks) {
  TestDevice device(GetParam(), NarrowType());
  for (const CaseSequence own :
       {CaseSequence{1, 1200}, CaseSequence{50, 300}}) {
    AttentionCase test{
        .sequences = {own}, .q_heads = 3, .shape = {NarrowType(), 32, 1, 16}};
    const std::vector<float> alone = RunAttention(device, test);
    test.sequences = {{1, 2000, 1}, {7, 9, 2}, own};
    test.shape.block_size = 24;
    const std::vector<float> all = RunAttention(device, test);
    EXPECT_TRUE(AllNear({all.end() - alone.size(), all.end()}, alone, 0));
  }
}

TEST_P(AttentionTest, ATokenHasTheSameBitsHoweverItIsComputed) {
  if (GetParam().is_cuda)
    GTEST_SKIP() << "not applicable: a promise of the CPU";
  constexpr int kLength = 3 * kKvSplit + 70;
  constexpr int kChunk = 90;
  constexpr int kCols = 3 * 16;
  for (const DType dtype : KvTypes()) {
    for (const int window_left : {kNoWindow, 2 * kKvSplit + 5}) {
      AttentionCase test{.sequences = {{kChunk, kLength}},
                         .q_heads = 3,
                         .shape = {dtype, 32, 1, 16},
                         .window_left = window_left};
      TestDevice one_thread(GetParam(), dtype, 1);
      const std::vector<float> prefill = RunAttention(one_thread, test);

      // Each takes some of those tokens, after a neighbour, on other threads.
      const struct {
        int q_len, tokens_after, block_size, threads;
      } variations[] = {{1, 0, 32, 3},
                        {1, 69, 16, 1},
                        {1, 70, 24, 2},
                        {7, 66, 1, 2},
                        {41, 3, 768, 3}};
      for (const auto& other : variations) {
        test.sequences = {{2, 33, 9},
                          {other.q_len, kLength - other.tokens_after}};
        test.shape.block_size = other.block_size;
        TestDevice device(GetParam(), dtype, other.threads);
        const std::vector<float> out = RunAttention(device, test);
        const auto end = prefill.end() - other.tokens_after * kCols;
        EXPECT_TRUE(AllNear({out.begin() + 2 * kCols, out.end()},
                            {end - other.q_len * kCols, end}, 0))
            << NameOf(dtype) << ", blocks of " << other.block_size;
      }
    }
  }
}

}  // namespace
}  // namespace quire::kernels
