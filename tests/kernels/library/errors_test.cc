#include <cmath>
#include <functional>
#include <thread>

#include "tests/kernels/library/library_fixture.h"

namespace quire::kernels {
namespace {

struct Mistake {
  const char* words;
  std::function<void()> make;
};

void Shift(void*& data, int bytes) { data = static_cast<char*>(data) + bytes; }

TEST_P(LibraryTest, BadBatchesAreRefused) {
  static constexpr int32_t kFar[] = {0, INT32_MIN};
  const Mistake mistakes[] = {
      {"struct_size of batch is 0", [&] { c_.batch.struct_size = 0; }},
      {"dtype of the cache is 9", [&] { c_.batch.shape.dtype = 9; }},
      {"block_size (0)", [&] { c_.batch.shape.block_size = 0; }},
      {"head_dim is 272", [&] { c_.batch.shape.head_dim = 272; }},
      {"latent_dim is 16 and", [&] { c_.batch.shape.latent_dim = 16; }},
      {"a latent cache has 1", [&] { c_.batch.shape.latent_dim = 8; }},
      {"multiple of kv_heads", [&] { c_.batch.q_heads = 3; }},
      {"q_heads is 0", [&] { c_.batch.q_heads = 0; }},
      {"num_seqs is -1", [&] { c_.batch.num_seqs = -1; }},
      {"q_starts is null", [&] { c_.batch.q_starts = nullptr; }},
      {"kv_lens is null", [&] { c_.batch.kv_lens = nullptr; }},
      {"q_starts[0] is 1", [&] { c_.q_starts[0] = 1; }},
      {"q_starts[2] is 1", [&] { c_.q_starts[2] = 1; }},
      {"q_starts[2] is 2147483647", [&] { c_.q_starts[2] = INT32_MAX; }},
      {"kv_lens[1] is -1", [&] { c_.kv_lens[1] = -1; }},
      {"kv_lens[1] is 2147483647", [&] { c_.kv_lens[1] = INT32_MAX; }},
      {"table_width is 3", [&] { c_.kv_lens[0] = 13; }},
      {"block_tables[0][2] is -1", [&] { c_.kv_lens[0] = 9; }},
      {"block_tables[1][0] is -7", [&] { c_.tables[1][0] = -7; }},
      {"does not fit in one block", [&] { c_.batch.block_tables = nullptr; }},
      {"sliding_window is -1", [&] { c_.batch.sliding_window = -1; }},
      {"rope_k_offsets[1]", [&] { c_.batch.rope_k_offsets = kFar; }}};
  for (const auto& [words, make] : mistakes) {
    Reset();
    ASSERT_TRUE(Succeeds(quire_attention_plan(library_.plan, &c_.batch)));
    make();
    EXPECT_TRUE(Refused(quire_attention_plan(library_.plan, &c_.batch), words));
    EXPECT_TRUE(
        Refused(quire_attention_run(library_.plan, &c_.run), "has no batch"));
  }
}

TEST_P(LibraryTest, BadRunsAreRefusedAndWriteNothing) {
  QuireRun& run = c_.run;
  QuireKvCache& cache = c_.cache;
  const auto floats = [&](int cols) { return Filled(1, cols, 0, DType::kF32); };
  const Mistake mistakes[] = {
      {"sequence 0 has block 5", [&] { c_.tables[0][1] = kBlocks; }},
      {"has block 2147483647", [&] { c_.tables[1][0] = INT32_MAX; }},
      {"stored in slot 5",
       [&] {
         c_.tables[1][0] = 1;
         c_.kv_lens[1] = 2;
       }},
      {"would append 2 tokens", [&] { c_.kv_lens[0] = 1; }},
      {"cache is null", [&] { run.cache = nullptr; }},
      {"not the one that was planned", [&] { cache.shape.block_size = 2; }},
      {"num_blocks is 0", [&] { cache.num_blocks = 0; }},
      {"keys is null", [&] { cache.keys = nullptr; }},
      {"values is null", [&] { cache.values = nullptr; }},
      {"keys must be aligned", [&] { Shift(cache.keys, 1); }},
      {"rotary_keys is given", [&] { cache.rotary_keys = cache.keys; }},
      {"head_stride is 8", [&] { cache.head_stride = 8; }},
      {"token_stride is 16", [&] { cache.token_stride = kDim; }},
      {"block_stride is 96", [&] { cache.block_stride = 96; }},
      {"block_stride is -128", [&] { cache.block_stride = -128; }},
      {"too large", [&] { cache.block_stride = INT64_MAX; }},
      {"are for fp8 caches", [&] { cache.k_scale = 2; }},
      {"v_scale is nan", [&] { cache.v_scale = NAN; }},
      {"q has 2 rows, but the plan has 3", [&] { run.q.rows = 2; }},
      {"q is [3, 48]; it must be [3, 64]", [&] { run.q.cols = 48; }},
      {"q is [-3, 64]", [&] { run.q.rows = -3; }},
      {"q is null", [&] { run.q.data = nullptr; }},
      {"q must be aligned", [&] { Shift(run.q.data, 1); }},
      {"the stride of q is 32", [&] { run.q.stride = 32; }},
      {"the stride of q is 9", [&] { run.q.stride = INT64_MAX; }},
      {"the dtype of q is 4", [&] { run.q.dtype = QUIRE_FP8; }},
      {"out is [0, 0]", [&] { run.out = {}; }},
      {"the stride of out is 0", [&] { run.out.stride = 0; }},
      {"lse is [3, 2]", [&] { run.lse.cols = 2; }},
      {"dtype of lse", [&] { run.lse.dtype = QUIRE_F16; }},
      {"k is [2, 32]", [&] { run.k.rows = 2; }},
      {"v is", [&] { run.v = {}; }},
      {"k is", [&] { run.k = {}; }},
      {"alibi_slopes is [1, 2]", [&] { run.alibi_slopes = floats(2); }},
      {"sinks is [1, 8]", [&] { run.sinks = floats(8); }},
      {"dtype of mask", [&] { run.mask = run.lse; }},
      {"mask is [3, 0]; it must be [3, at least 1]",
       [&] {
         run.mask = {run.q.data, QUIRE_U8, kTokens, 0, 1};
       }},
      {"scale is -1", [&] { run.scale = -1; }},
      {"soft_cap is inf", [&] { run.soft_cap = INFINITY; }},
      {"neither sinks nor lse", [&] { run.sigmoid = 1; }},
      {"sigmoid_bias is nan", [&] { run.sigmoid_bias = NAN; }},
      {"rope is 3", [&] { run.rope = 3; }},
      {"rope_theta is -2",
       [&] {
         run.rope = QUIRE_ROPE_INTERLEAVED;
         run.rope_theta = -2;
       }},
      {"reserved must be 0", [&] { run.reserved = 1; }}};
  for (const auto& [words, make] : mistakes) {
    Reset();
    const QuireMatrix out = run.out;
    const QuireMatrix keys{cache.keys, ApiType(dtype_), kSlots, kKvCols,
                           kKvCols};
    make();
    EXPECT_TRUE(Refused(PlanAndRun(), words));
    EXPECT_EQ(Read(out), std::vector<float>(kTokens * kQCols, kBefore));
    EXPECT_EQ(Read(keys), std::vector<float>(kSlots * kKvCols, 0));
  }
  Reset();
  EXPECT_TRUE(Succeeds(PlanAndRun()));
}

TEST_P(LibraryTest, BadLatentCachesAreRefused) {
  QuireKvCache& cache = c_.cache;
  const auto make_latent = [&] {
    Reset();
    cache.shape = c_.batch.shape = {ApiType(dtype_), kBlock, 1, kKvCols, kDim};
    cache.values = nullptr;
    c_.append.v = {};
  };
  const Mistake mistakes[] = {
      {"values is given", [&] { cache.values = cache.keys; }},
      {"v is given", [&] { c_.append.v = c_.append.k; }},
      {"token_stride is 16", [&] { cache.token_stride = kDim; }},
      {"rotary_token_stride is 0", [&] { cache.rotary_keys = cache.keys; }},
      {"must be equal", [&] {
         cache.shape.dtype = QUIRE_FP8;
         cache.v_scale = 2;
       }}};
  for (const auto& [words, make] : mistakes) {
    make_latent();
    make();
    EXPECT_TRUE(Refused(Append(), words));
  }
  make_latent();
  EXPECT_TRUE(Succeeds(Append()));
}

TEST_P(LibraryTest, BadAppendsAndMergesAreRefused) {
  const Mistake appends[] = {
      {"slots[2] is 20", [&] { c_.slots[2] = kSlots; }},
      {"slots[0] is -2", [&] { c_.slots[0] = -2; }},
      {"stored in slot 4", [&] { c_.slots[2] = 4; }},
      {"slots is null", [&] { c_.append.slots = nullptr; }},
      {"v is [2, 32]", [&] { c_.append.v.rows = 2; }}};
  for (const auto& [words, make] : appends) {
    Reset();
    make();
    EXPECT_TRUE(Refused(Append(), words));
  }
  const Mistake merges[] = {
      {"do not make 0 heads", [&] { c_.merge.heads = 0; }},
      {"do not make 3 heads", [&] { c_.merge.heads = 3; }},
      {"b is [2, 64]", [&] { c_.merge.b.rows = 2; }},
      {"out is [3, 32]", [&] { c_.merge.out.cols = 32; }},
      {"b_lse is [3, 2]", [&] { c_.merge.b_lse.cols = 2; }},
      {"must both be given", [&] { c_.merge.a_lse = {}; }}};
  for (const auto& [words, make] : merges) {
    Reset();
    make();
    EXPECT_TRUE(Refused(Merge(), words));
  }
}

TEST_P(LibraryTest, CudaRefusesWhatItsKernelsCannotTake) {
  if (!GetParam().is_cuda) GTEST_SKIP() << "not applicable: the CPU takes all";
  alignas(16) static float on_the_host[kSlots * kKvCols];
  const Mistake mistakes[] = {
      {"head_dim is 12; on this device", [&] { c_.batch.shape.head_dim = 12; }},
      {"the cache is f32", [&] { c_.batch.shape.dtype = QUIRE_F32; }},
      {"q is f32", [&] { c_.run.q = c_.run.out; }},
      {"q must be aligned to 16 bytes", [&] { Shift(c_.run.q.data, 8); }},
      {"values must be aligned to 16", [&] { Shift(c_.cache.values, 2); }},
      {"the stride of q is 68", [&] { c_.run.q.stride = 68; }},
      {"block_stride is 132", [&] { c_.cache.block_stride = 132; }},
      {"q is not in the memory of cuda", [&] { c_.run.q.data = on_the_host; }},
      {"keys is not in the memory", [&] { c_.cache.keys = on_the_host; }}};
  for (const auto& [words, make] : mistakes) {
    Reset();
    make();
    EXPECT_TRUE(Refused(PlanAndRun(), words));
  }
}

TEST_P(LibraryTest, AStructOfALaterVersionWorksUntilItAsksForMore) {
  struct {
    QuireRun run;
    int64_t later_field = 0;
  } later{c_.run};
  later.run.struct_size = sizeof(later);
  ASSERT_TRUE(Succeeds(quire_attention_plan(library_.plan, &c_.batch)));
  EXPECT_TRUE(Succeeds(quire_attention_run(library_.plan, &later.run)));
  later.later_field = 1;
  EXPECT_TRUE(Refused(quire_attention_run(library_.plan, &later.run),
                      "a field that API version"));
}

TEST_P(LibraryTest, NullsAreRefused) {
  QuireContext* const context = library_.context;
  EXPECT_TRUE(
      Refused(quire_attention_context_create(nullptr, nullptr), "null"));
  EXPECT_TRUE(Refused(quire_attention_wait(nullptr), "context is null"));
  EXPECT_TRUE(
      Refused(quire_attention_plan_create(context, nullptr), "plan is"));
  EXPECT_TRUE(Refused(quire_attention_plan(nullptr, &c_.batch), "plan is"));
  EXPECT_TRUE(
      Refused(quire_attention_plan(library_.plan, nullptr), "batch is"));
  EXPECT_TRUE(Refused(quire_attention_run(library_.plan, nullptr), "run is"));
  EXPECT_TRUE(Refused(quire_attention_append(context, nullptr), "append is"));
  EXPECT_TRUE(Refused(quire_attention_merge(context, nullptr), "merge is"));
  quire_attention_plan_destroy(nullptr);
  quire_attention_context_destroy(nullptr);
}

QuireStatus Create(QuireContextOptions options) {
  options.struct_size = sizeof(options);
  QuireContext* context = nullptr;
  const QuireStatus status = quire_attention_context_create(&options, &context);
  EXPECT_EQ(context != nullptr, status == QUIRE_OK);
  quire_attention_context_destroy(context);
  return status;
}

TEST_P(LibraryTest, ADeviceThatIsNotThereIsUnavailable) {
  if (!GetParam().is_cuda) GTEST_SKIP() << "not applicable to the CPU";
  EXPECT_TRUE(Refused(Create({.device = QUIRE_CUDA, .cuda_device = 99}),
                      "no device 99", QUIRE_UNAVAILABLE));
}

TEST(LibraryContextTest, BadOptionsAreRefused) {
  EXPECT_TRUE(Succeeds(Create({})));
  EXPECT_TRUE(Refused(Create({.device = 7}), "device is 7"));
  EXPECT_TRUE(Refused(Create({.dtype = QUIRE_FP8}), "dtype of the context"));
  EXPECT_TRUE(Refused(Create({.threads = -1}), "threads is -1"));
  EXPECT_TRUE(Refused(Create({.device = QUIRE_CUDA, .dtype = QUIRE_F32}),
                      "on CUDA, dtype must be"));
  EXPECT_TRUE(Refused(Create({.device = QUIRE_CUDA, .cuda_module = "none.so"}),
                      "there is no CUDA module", QUIRE_UNAVAILABLE));
}

TEST(LibraryContextTest, EachThreadHasItsOwnLastError) {
  const QuireStatus status = Create({.device = 7});
  std::thread([] {
    EXPECT_STREQ(quire_attention_last_error(), "");
    EXPECT_TRUE(Refused(Create({.device = 8}), "device is 8"));
  }).join();
  EXPECT_TRUE(Refused(status, "device is 7"));
}

TEST(LibraryPageListsTest, BecomeTablesOrAreRefused) {
  struct Lists {
    QuireStatus Convert() {
      return quire_attention_tables_from_csr(&lists, tables.data(),
                                             kv_lens.data());
    }

    int32_t indptr[4] = {0, 3, 3, 4};
    int32_t indices[4] = {7, 2, 5, 0};
    int32_t last_page_lens[3] = {1, 0, 16};
    QuirePageLists lists{sizeof(lists), 3, 16, 4, 3, indptr, indices,
                         last_page_lens};
    std::vector<int32_t> tables = std::vector<int32_t>(9, 99);
    std::vector<int32_t> kv_lens = std::vector<int32_t>(3, 99);
  };
  Lists good;
  ASSERT_TRUE(Succeeds(good.Convert()));
  EXPECT_EQ(good.tables, (std::vector{7, 2, 5, -1, -1, -1, 0, -1, -1}));
  EXPECT_EQ(good.kv_lens, (std::vector{33, 0, 16}));

  const std::pair<const char*, void (*)(Lists&)> mistakes[] = {
      {"indptr[2] is 2", [](Lists& l) { l.indptr[2] = 2; }},
      {"indptr[3] is 5", [](Lists& l) { l.indptr[3] = 5; }},
      {"indices[3] is -2", [](Lists& l) { l.indices[3] = -2; }},
      {"indices is null", [](Lists& l) { l.lists.indices = nullptr; }},
      {"last_page_lens[2] is 17", [](Lists& l) { l.last_page_lens[2] = 17; }},
      {"last_page_lens[0] is 0", [](Lists& l) { l.last_page_lens[0] = 0; }},
      {"table_width is 2", [](Lists& l) { l.lists.table_width = 2; }},
      {"a sequence's length", [](Lists& l) { l.lists.block_size = 1 << 28; }}};
  for (const auto& [words, make] : mistakes) {
    Lists bad;
    make(bad);
    EXPECT_TRUE(Refused(bad.Convert(), words));
    EXPECT_EQ(bad.tables, Lists().tables);
  }
}

}  // namespace
}  // namespace quire::kernels
