// What drawn cases may miss of CUDA's attention: each compiled instance of the
// kernel, the limits on splits, every FP8 number, and graphs.

#include <cmath>
#include <numeric>
#include <vector>

#include "tests/kernels/cuda/sized_case.h"
#include "tests/kernels/rounding_error.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

class CudaAttentionTest : public BackendTest {
 protected:
  // Values lie within [-1, 1], so one rounding of the weights bounds the error.
  void ExpectMatch(VariantCase test) {
    test.wants_lse = true;
    const VariantResult actual = RunCase(device, test);
    const VariantResult expected = RunOnReference(test);
    EXPECT_TRUE(AllNear(actual.out, expected.out, RoundingError(dtype)));
    EXPECT_TRUE(AllNear(actual.lse, expected.lse, 1e-5F));
  }

  // One block, whose K and V are each [block_size, head_dim].
  KvCacheView NewCache(const KvShape& shape) {
    return device->ViewKvCache(
        shape, device.Put(std::vector<uint8_t>(shape.BlockBytes())),
        shape.BlockBytes());
  }

  // A sequence of length 1 in that block, with one head and queries of zeros.
  AttentionParams OneKey(const KvCacheView& cache, int q_len = 1) {
    const int dim = cache.shape.head_dim;
    EXPECT_OK(device->Reserve({.tokens = q_len,
                               .vocab_size = 1,
                               .seqs = 1,
                               .kv_len = cache.shape.block_size,
                               .q_heads = 1,
                               .kv = cache.shape}));
    return {.q = device.PutActivations(std::vector<float>(q_len * dim), dim),
            .out = device.PutMatrix(std::vector<float>(q_len * dim), dim),
            .q_heads = 1,
            .cache = cache,
            .batch = {.num_seqs = 1,
                      .q_starts = device.Put<int32_t>({0, q_len}),
                      .kv_lens = device.Put<int32_t>({1}),
                      .block_tables = device.Put<int32_t>({0}),
                      .block_table_stride = 1}};
  }

  TestDevice device{GetParam()};
  const DType dtype = device->activation_dtype();
};
INSTANTIATE_TEST_SUITE_P(Types, CudaAttentionTest,
                         testing::Values(CudaKind(DType::kBf16),
                                         CudaKind(DType::kF16)),
                         testing::PrintToStringParamName());

// With more tiles than the pipeline has buffers, so that a race would show. The
// plain instances have the common suite.
TEST_P(CudaAttentionTest, EveryFp8GeneralAndLatentInstanceIsRight) {
  for (const auto& [shape, soft_cap] : std::vector<std::pair<KvShape, float>>{
           {{DType::kFp8, 16, 1, 64}, 0},
           {{DType::kFp8, 16, 1, 128}, 0},
           {{DType::kFp8, 16, 1, 256}, 0},
           {{DType::kFp8, 16, 1, 128}, 3},
           {{dtype, 16, 1, 128}, 50},
           {{dtype, 16, 1, 256}, 3},
           {DeepSeekShape(dtype), 0},
           {DeepSeekShape(DType::kFp8), 0}}) {
    SCOPED_TRACE(fmt::format("{}, head size {}, cap {}", NameOf(shape.dtype),
                             shape.head_dim, soft_cap));
    const int kv_len = shape.latent() ? 85 : shape.head_dim > 128 ? 140 : 270;
    VariantCase test = SizedCase({{1, kv_len}, {12, kv_len}}, 3, shape);
    test.settings.soft_cap = soft_cap;
    ExpectMatch(test);
  }
}

// Eight tiles of heads leave eight splits, which then have 1024 keys.
TEST_P(CudaAttentionTest, ManyLatentHeadsGetFewerAndLargerSplits) {
  VariantCase test = SizedCase({{1, 4130}}, 114, {dtype, 16, 1, 24, 16});
  test.settings.window_left = 70;
  test.sinks.assign(114, 3);
  ExpectMatch(test);
}

// The window starts inside a tile, and the causal mask ends inside another.
TEST_P(CudaAttentionTest, AShortChunkSplitsItsKeys) {
  for (const KvShape& shape :
       {KvShape{dtype, 16, 2, 64}, KvShape{DType::kFp8, 16, 1, 128},
        KvShape{dtype, 16, 1, 136}, KvShape{dtype, 16, 1, 24, 16}}) {
    SCOPED_TRACE(fmt::format("head size {}", shape.head_dim));
    VariantCase test = SizedCase({{1, 30}, {3, 2300}}, 2, shape);
    test.settings.window_left = 2100;
    test.sinks.assign(2, 3);
    ExpectMatch(test);
  }
}

// In a full batch one block does all of a chunk's splits. Such a batch takes
// too long under emulation, so here the chunk finds no room for its states.
TEST_P(CudaAttentionTest, SplitsGiveTheSameBitsInOneBlockAsInMany) {
  for (const KvShape& shape :
       {KvShape{dtype, 16, 1, 64}, KvShape{dtype, 16, 1, 136},
        KvShape{dtype, 16, 1, 24, 16}}) {
    SCOPED_TRACE(fmt::format("head size {}", shape.head_dim));
    VariantCase test = SizedCase({{5, 3100}}, 3, shape);
    test.wants_lse = true;
    const VariantResult spread = RunCase(device, test);
    const VariantResult folded =
        RunCase(device, test, [&](const AttentionParams& params) {
          ASSERT_OK(device->Reserve({.vocab_size = 1,
                                     .seqs = 1,
                                     .kv_len = 3100,
                                     .q_heads = params.q_heads,
                                     .kv = shape}));
          device->PlanAttention(params);
          device->Attention(params);
        });
    EXPECT_EQ(folded.out, spread.out);
    EXPECT_EQ(folded.lse, spread.lse);
  }
}

// From a negative position, it reaches back further than 32 bits can say.
TEST_P(CudaAttentionTest, TheLargestWindowHidesNothing) {
  constexpr int kDim = 16;
  constexpr int kQueries = 3;
  const KvCacheView cache = NewCache({dtype, 1, 1, kDim});
  device.Write(TestDevice::Encode(std::vector<float>(kDim, 5), dtype),
               cache.values);
  AttentionParams params = OneKey(cache, kQueries);
  params.causal = false;
  params.window_left = INT32_MAX;
  device->PlanAttention(params);
  device->Attention(params);
  EXPECT_EQ(device.GetMatrix(params.out),
            std::vector<float>(kQueries * kDim, 5));
}

// A lone key has weight 1, so the output is its value.
TEST_P(CudaAttentionTest, LoadsEveryFp8NumberExactly) {
  const KvCacheView cache = NewCache({DType::kFp8, 1, 1, 256});
  std::vector<uint8_t> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  bytes[0x7F] = bytes[0xFF] = 0;  // NaN.
  device.Write(bytes, cache.values);
  const AttentionParams params = OneKey(cache);
  device->PlanAttention(params);
  device->Attention(params);
  std::vector<float> expected(bytes.size());
  std::transform(bytes.begin(), bytes.end(), expected.begin(), Fp8ToFloat);
  EXPECT_EQ(device.GetMatrix(params.out), expected);
}

TEST_P(CudaAttentionTest, StoresEvery16BitNumberAsTheHostRoundsIt) {
  constexpr int kSide = 256;
  KvCacheView cache = NewCache({DType::kFp8, kSide, 1, kSide});
  cache.v_scale = 0.37F;
  std::vector<uint16_t> bits(kSide * kSide);
  std::iota(bits.begin(), bits.end(), 0);
  std::vector<int64_t> slots(kSide);
  std::iota(slots.begin(), slots.end(), 0);
  const MatrixView all = {device.Put(bits), dtype, kSide, kSide, kSide};
  device->AppendKv({all, all, cache, device.Put(slots)});

  for (const auto& [data, scale] : {std::pair(cache.keys, cache.k_scale),
                                    std::pair(cache.values, cache.v_scale)}) {
    const auto stored = device.Get(static_cast<uint8_t*>(data), bits.size());
    for (size_t i = 0; i < bits.size(); ++i) {
      const float value = LoadElement(bits.data(), dtype, i);
      const int kept = std::isnan(value) ? 0x7F : 0xFF;  // NaN has any sign.
      ASSERT_EQ(stored[i] & kept, FloatToFp8(value / scale) & kept) << value;
    }
  }
}

// With q of zeros, the output is the mean of the values so far.
TEST_P(CudaAttentionTest, AGraphAppendsAndAttendsAtEachNewLength) {
  constexpr int kDim = 16;
  AttentionParams params = OneKey(NewCache({DType::kFp8, 4, 1, kDim}));
  params.rope.pairs = RopePairs::kHalfSplit;
  params.new_k = device.PutActivations(std::vector<float>(kDim, 1), kDim);
  params.new_v = device.PutActivations(std::vector<float>(kDim, 2), kDim);
  const auto calls = [&] {
    device->PlanAttention(params);
    device->Attention(params);
    return absl::OkStatus();
  };
  ASSERT_OK(calls());
  ASSERT_OK_AND_ASSIGN(const auto graph, device->Capture(calls));
  for (const int32_t kv_len : {2, 3, 4}) {
    device.Write<int32_t>({kv_len}, const_cast<int32_t*>(params.batch.kv_lens));
    device.Write(
        TestDevice::Encode(std::vector<float>(kDim, 2 * kv_len), dtype),
        params.new_v.data);
    graph->Launch();
    EXPECT_TRUE(AllNear(device.GetMatrix(params.out),
                        std::vector<float>(kDim, kv_len + 1), 1e-6F));
  }
}

}  // namespace
}  // namespace quire::kernels
