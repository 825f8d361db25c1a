#include <algorithm>
#include <cmath>
#include <thread>

#include "tests/kernels/library/library_fixture.h"
#include "tests/kernels/variants/random_case.h"

namespace quire::kernels {
namespace {

INSTANTIATE_TEST_SUITE_P(Backends, LibraryTest,
                         testing::ValuesIn(LibraryBackends()),
                         testing::PrintToStringParamName());

QuireKvCache ApiCache(const KvCacheView& view, bool rotary_keys_apart,
                      int num_blocks) {
  const KvShape& shape = view.shape;
  return {.struct_size = sizeof(QuireKvCache),
          .shape = {ApiType(shape.dtype), shape.block_size, shape.kv_heads,
                    shape.head_dim, shape.latent_dim},
          .num_blocks = num_blocks,
          .keys = view.keys,
          .values = shape.latent() ? nullptr : view.values,
          .block_stride = view.block_stride,
          .token_stride = view.token_stride,
          .head_stride = view.head_stride,
          .rotary_keys = rotary_keys_apart ? view.rotary_keys : nullptr,
          .rotary_block_stride = view.rotary_block_stride,
          .rotary_token_stride = view.rotary_token_stride,
          .k_scale = view.k_scale,
          .v_scale = shape.latent() ? 0 : view.v_scale};
}

QuireRun ApiRun(const AttentionParams& params, const QuireKvCache& cache) {
  const auto bare = [](const void* data, int32_t dtype, int rows, int cols) {
    if (data == nullptr) return QuireMatrix{};
    return QuireMatrix{const_cast<void*>(data), dtype, rows, cols, cols};
  };
  constexpr int32_t kRopes[] = {QUIRE_ROPE_NONE, QUIRE_ROPE_HALF_SPLIT,
                                QUIRE_ROPE_INTERLEAVED};
  return {
      .struct_size = sizeof(QuireRun),
      .cache = &cache,
      .q = ApiMatrix(params.q),
      .out = ApiMatrix(params.out),
      .lse = ApiMatrix(params.lse),
      .k = ApiMatrix(params.new_k),
      .v = ApiMatrix(params.new_v),
      .alibi_slopes = bare(params.alibi_slopes, QUIRE_F32, 1, params.q_heads),
      .sinks = bare(params.sinks, QUIRE_F32, 1, params.q_heads),
      .mask =
          bare(params.mask.bits, QUIRE_U8, params.q.rows, params.mask.stride),
      .scale = params.scale,
      .soft_cap = params.soft_cap,
      .sigmoid = params.sigmoid ? 1 : 0,
      .sigmoid_bias = params.sigmoid_bias,
      .rope = kRopes[static_cast<int>(params.rope.pairs)],
      .rope_theta = params.rope.theta,
      .rope_scale = params.rope.scale};
}

void AttendThrough(Library& library, TestDevice& device,
                   const VariantCase& test, const AttentionParams& params) {
  const int seqs = params.batch.num_seqs;
  const int width = params.batch.block_table_stride;
  const auto q_starts = device.Get(params.batch.q_starts, seqs + 1);
  const auto kv_lens = device.Get(params.batch.kv_lens, seqs);
  const auto tables = device.Get(params.batch.block_tables, seqs * width);
  const QuireKvCache cache =
      ApiCache(params.cache, test.rotary_keys_apart,
               *std::max_element(tables.begin(), tables.end()) + 1);
  const QuireBatch batch{
      .struct_size = sizeof(batch),
      .shape = cache.shape,
      .q_heads = params.q_heads,
      .num_seqs = seqs,
      .table_width = width,
      .q_starts = q_starts.data(),
      .kv_lens = kv_lens.data(),
      .block_tables = tables.data(),
      .rope_q_offsets =
          test.q_offsets.empty() ? nullptr : test.q_offsets.data(),
      .rope_k_offsets =
          test.k_offsets.empty() ? nullptr : test.k_offsets.data(),
      .non_causal = params.causal ? 0 : 1,
      .sliding_window = params.window_left + 1};
  const QuireRun run = ApiRun(params, cache);
  EXPECT_TRUE(Succeeds(quire_attention_plan(library.plan, &batch)));
  EXPECT_TRUE(Succeeds(quire_attention_run(library.plan, &run)));
  EXPECT_TRUE(Succeeds(quire_attention_wait(library.context)));
}

// One plan serves them all, so its memory is reused, regrown and reshaped.
TEST_P(LibraryTest, DrawnCasesHaveTheBitsOfTheServersKernels) {
  for (int seed = 0; seed < (GetParam().is_cuda ? 10 : 30); ++seed) {
    VariantCase test = DrawCase(seed, device_->attention_rules());
    if (test.layout == Layout::kBackendsOwn) test.layout = Layout::kTokenMajor;
    SCOPED_TRACE(Describe(test));
    const VariantResult actual =
        RunCase(device_, test, [&](const AttentionParams& params) {
          AttendThrough(library_, device_, test, params);
        });
    const VariantResult expected = RunCase(device_, test);
    EXPECT_TRUE(actual.out == expected.out);
    EXPECT_TRUE(actual.lse == expected.lse);
    EXPECT_TRUE(actual.pool == expected.pool);
  }
}

TEST_P(LibraryTest, AppendingBySlotEqualsAppendingInTheRun) {
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  const std::vector<float> together = Read(c_.run.out);
  Reset();
  c_.run.k = c_.run.v = {};
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  EXPECT_EQ(Read(c_.run.out), std::vector<float>(together.size(), 0));

  // A row at a time, with no wait in between.
  for (int row = 0; row < kTokens; ++row) {
    int64_t slots[kTokens] = {-1, -1, -1};
    slots[row] = c_.slots[row];
    c_.append.slots = slots;
    ASSERT_TRUE(Succeeds(Append()));
  }
  ASSERT_TRUE(Succeeds(quire_attention_run(library_.plan, &c_.run)));
  EXPECT_EQ(Read(c_.run.out), together);
  EXPECT_NE(together, std::vector<float>(together.size(), 0));
}

TEST_P(LibraryTest, DefaultsAreThoseThatTheHeaderNames) {
  c_.run.rope = QUIRE_ROPE_HALF_SPLIT;
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  const std::vector<float> by_default = Read(c_.run.out);
  c_.run.scale = 0.25;
  c_.run.rope_theta = 10000;
  c_.run.rope_scale = c_.cache.k_scale = c_.cache.v_scale = 1;
  c_.batch.sliding_window = INT32_MAX;
  c_.tables[0][2] = 999;  // Past the length.
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  EXPECT_EQ(Read(c_.run.out), by_default);
}

TEST_P(LibraryTest, WithoutTablesSequenceSIsBlockS) {
  c_.kv_lens[0] = kBlock;
  c_.tables[0][0] = 0;
  c_.tables[1][0] = 1;
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  const std::vector<float> paged = Read(c_.run.out);
  c_.batch.block_tables = nullptr;
  c_.run.k = c_.run.v = {};
  c_.run.out = Filled(kTokens, kQCols, kBefore, DType::kF32);
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  EXPECT_EQ(Read(c_.run.out), paged);
}

TEST_P(LibraryTest, PlansOfOneContextTakeTurns) {
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  const std::vector<float> full = Read(c_.run.out);
  QuirePlan* other = nullptr;
  ASSERT_TRUE(Succeeds(quire_attention_plan_create(library_.context, &other)));
  c_.batch.sliding_window = 1;
  c_.tables[0][0] = -1;  // Before the window.
  EXPECT_TRUE(Succeeds(quire_attention_plan(other, &c_.batch)));

  EXPECT_TRUE(Succeeds(quire_attention_run(library_.plan, &c_.run)));
  EXPECT_EQ(Read(c_.run.out), full);
  // A query that sees only its own token gets that token's value.
  EXPECT_TRUE(Succeeds(quire_attention_run(other, &c_.run)));
  const std::vector<float> v = Read(c_.run.v);
  std::vector<float> own;
  for (int head = 0; head < kTokens * 4; ++head) {
    own.insert(own.end(), &v[head / 2 * kDim], &v[head / 2 * kDim] + kDim);
  }
  EXPECT_TRUE(AllNear(Read(c_.run.out), own, 1e-6));
  quire_attention_plan_destroy(other);
}

TEST_P(LibraryTest, TakesSixteenBitMatricesAndLeavesPaddingAlone) {
  const DType narrow = GetParam().is_cuda ? dtype_ : DType::kBf16;
  c_.kv_lens[1] = 0;
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  std::vector<float> expected = Read(c_.run.out);
  for (float& value : expected) value = RoundTo(narrow, value);
  EXPECT_EQ(expected.back(), kBefore);

  Reset();
  c_.kv_lens[1] = 0;
  c_.run.q = Random(kQCols, 1, narrow);
  c_.run.k = Random(kKvCols, 2, narrow);
  c_.run.v = Random(kKvCols, 3, narrow);
  c_.run.out = Filled(kTokens, 2 * kQCols, kBefore, narrow);
  c_.run.out.cols = kQCols;
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  EXPECT_EQ(Read(c_.run.out), expected);
}

TEST_P(LibraryTest, MergesStatesAndAddsThoseWithNoLse) {
  const auto all = [](int cols, float value) {
    return std::vector<float>(kTokens * cols, value);
  };
  ASSERT_TRUE(Succeeds(Merge()));
  EXPECT_TRUE(AllNear(Read(c_.merge.out), all(kQCols, 4), 1e-6));
  EXPECT_TRUE(AllNear(Read(c_.merge.lse), all(4, std::log(4.0F)), 1e-6));
  c_.merge.a_lse = c_.merge.b_lse = c_.merge.lse = {};
  c_.merge.out = c_.merge.a;
  ASSERT_TRUE(Succeeds(Merge()));
  EXPECT_EQ(Read(c_.merge.out), all(kQCols, 6));
}

TEST_P(LibraryTest, EmptyCallsDoNothing) {
  c_.batch.num_seqs = 0;
  c_.batch.kv_lens = nullptr;
  for (QuireMatrix* matrix : {&c_.run.q, &c_.run.out, &c_.run.lse, &c_.run.k,
                              &c_.run.v, &c_.append.k, &c_.append.v}) {
    matrix->rows = 0;
    matrix->data = nullptr;
  }
  EXPECT_TRUE(Succeeds(PlanAndRun()));
  EXPECT_TRUE(Succeeds(Append()));
}

TEST_P(LibraryTest, ThreadsMayShareAPlan) {
  if (GetParam().is_cuda)
    GTEST_SKIP() << "not applicable: a device is current in one thread";
  ASSERT_TRUE(Succeeds(PlanAndRun()));
  std::vector<QuireRun> runs(3, c_.run);
  for (QuireRun& run : runs) run.out = Filled(kTokens, kQCols, 0, DType::kF32);
  std::vector<std::thread> threads;
  threads.reserve(runs.size());
  for (const QuireRun& run : runs) {
    threads.emplace_back([this, &run] {
      for (int i = 0; i < 50; ++i) {
        EXPECT_TRUE(Succeeds(quire_attention_run(library_.plan, &run)));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const QuireRun& run : runs) EXPECT_EQ(Read(run.out), Read(c_.run.out));
}

}  // namespace
}  // namespace quire::kernels
