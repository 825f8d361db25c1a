// What the CPU back end promises to the bit, with every variant.

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "kernels/cpu/attention/plan.h"
#include "tests/kernels/variants/random_case.h"

namespace quire::kernels {
namespace {

BackendKind CpuKind(SimdTarget target) {
  return {std::string(NameOf(target)), [target](DType dtype, int threads) {
            return MakeCpuBackend({target, threads, dtype});
          }};
}

template <typename T>
std::vector<T> Slice(const std::vector<T>& all, int first, int count) {
  if (all.empty()) return {};
  return {all.begin() + first, all.begin() + first + count};
}

std::vector<uint32_t> Bits(const std::vector<float>& all, int first,
                           int count) {
  std::vector<uint32_t> bits;
  for (const float value : Slice(all, first, count)) {
    bits.push_back(std::bit_cast<uint32_t>(value));
  }
  return bits;
}

// One query row of a case, as a decode step of its own would have it.
VariantCase Decoded(VariantCase test, int seq, int row) {
  const VariantSequence whole = test.sequences[seq];
  const int q_cols = test.settings.q_heads * test.shape().head_dim;
  const int kv_cols = test.shape().kv_heads * test.shape().head_dim;
  const int kv_len = whole.kv_len - (whole.q_len - 1 - row);
  test.sequences = {{.q_len = 1,
                     .kv_len = kv_len,
                     .q = Slice(whole.q, row * q_cols, q_cols),
                     .k = Slice(whole.k, 0, kv_len * kv_cols),
                     .v = Slice(whole.v, 0, kv_len * kv_cols),
                     .keeps = Slice(whole.keeps, row * whole.kv_len, kv_len)}};
  test.q_offsets = Slice(test.q_offsets, seq, 1);
  test.k_offsets = Slice(test.k_offsets, seq, 1);
  return test;
}

TEST(CpuAttentionBitsTest, ARowIsTheSameAloneInOtherBlocksOnOtherThreads) {
  constexpr int kCases = 40;
  int compared = 0;
  for (int seed = 0; seed < kCases; ++seed) {
    const VariantCase test = DrawCase(seed, {});
    const std::vector<SimdTarget> targets = SupportedSimdTargets();
    const BackendKind kind = CpuKind(targets[seed % targets.size()]);
    SCOPED_TRACE(kind.name + ", " + Describe(test));
    TestDevice device(kind, test.product_dtype, test.threads);
    const VariantResult together = RunCase(device, test);
    const int heads = test.settings.q_heads;
    const int cols = heads * test.shape().value_dim();

    int end_row = 0;
    for (int seq = 0; seq < std::ssize(test.sequences); ++seq) {
      const VariantSequence& sequence = test.sequences[seq];
      end_row += sequence.q_len;
      if (sequence.q_len == 0 || sequence.kv_len == 0) continue;
      // Only a causal row can do without the keys after it.
      const int later_rows = test.settings.causal
                                 ? std::min(sequence.q_len, sequence.kv_len) / 2
                                 : 0;
      VariantCase alone = Decoded(test, seq, sequence.q_len - 1 - later_rows);
      alone.layout = Layout::kBackendsOwn;
      alone.settings.cache.shape.block_size = seq % 2 == 0 ? 48 : 5;
      TestDevice other(kind, test.product_dtype, test.threads % 3 + 1);
      const VariantResult result = RunCase(other, alone);
      const int row = end_row - 1 - later_rows;
      EXPECT_EQ(Bits(result.out, 0, cols),
                Bits(together.out, row * (cols + test.gap), cols));
      EXPECT_EQ(Bits(result.lse, 0, heads),
                Bits(together.lse, row * (heads + test.gap), heads));
      ++compared;
    }
  }
  EXPECT_GE(compared, kCases);
}

bool JoinsSequences(const AttentionParams& params) {
  AttentionPlanner planner;
  const AttentionPlan& plan = planner.Plan(params, 1, 0);
  return std::ranges::any_of(plan.tasks, [&](const AttentionTask& task) {
    return plan.JoinsSequences(task);
  });
}

TEST(CpuAttentionBitsTest, SharedBlocksGiveTheBitsOfCopies) {
  constexpr int kCases = 60;
  std::set<std::string> shared_variants;
  for (int seed = 0; seed < kCases; ++seed) {
    VariantCase test = DrawCaseWithPrefixes(seed, {});
    const std::vector<SimdTarget> targets = SupportedSimdTargets();
    const BackendKind kind = CpuKind(targets[seed % targets.size()]);
    SCOPED_TRACE(kind.name + ", " + Describe(test));
    TestDevice device(kind, test.product_dtype, test.threads);
    bool joined = false;
    const auto attend = [&](const AttentionParams& params) {
      joined = JoinsSequences(params);
      device->Attention(params);
    };
    // The two calls differ only in their tables, and meet one back end.
    test.shares_blocks = true;
    const VariantResult shared = RunCase(device, test, attend);
    if (joined) {
      for (const std::string& name : VariantsOf(test)) {
        shared_variants.insert(name);
      }
    }
    test.shares_blocks = false;
    const VariantResult copied = RunCase(device, test, attend);
    EXPECT_FALSE(joined);
    EXPECT_EQ(Bits(shared.out, 0, shared.out.size()),
              Bits(copied.out, 0, copied.out.size()));
    EXPECT_EQ(Bits(shared.lse, 0, shared.lse.size()),
              Bits(copied.lse, 0, copied.lse.size()));
  }
  EXPECT_EQ(shared_variants.size(), 12);
}

// Every FP8 value, every tie between two, and the floats beside those.
std::vector<float> Fp8Boundaries() {
  std::vector<float> values = {464, 480, 1e30F, INFINITY, 1e-40F};
  for (int bits = 0; bits < 0x7E; ++bits) {
    const float tie = (Fp8ToFloat(bits) + Fp8ToFloat(bits + 1)) / 2;
    values.insert(values.end(), {Fp8ToFloat(bits), std::nextafter(tie, 0.0F),
                                 tie, std::nextafter(tie, INFINITY)});
  }
  for (const float value : std::vector(values)) values.push_back(-value);
  return values;
}

// With one key, the output is its value as the cache rounded it.
TEST(CpuAttentionBitsTest, Fp8RoundsAndWidensAsTheScalarConversionsDo) {
  std::vector<float> values = Fp8Boundaries();
  values.resize(1024);
  const std::vector<float> zeros(values.size());
  const VariantCase test{
      .sequences = {{1, 1, zeros, zeros, values}},
      .settings = {.q_heads = 16,
                   .cache = {.shape = {DType::kFp8, 16, 16, 64}}},
      .layout = Layout::kBackendsOwn};
  for (const SimdTarget target : SupportedSimdTargets()) {
    TestDevice device(CpuKind(target));
    const VariantResult result = RunCase(device, test);
    for (size_t i = 0; i < values.size(); ++i) {
      ASSERT_EQ(result.out[i], RoundTo(DType::kFp8, values[i]))
          << values[i] << " on " << NameOf(target);
    }
  }
}

}  // namespace
}  // namespace quire::kernels
