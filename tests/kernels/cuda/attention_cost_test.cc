// What decides the attention kernels' speed on a device, by the emulator's
// counters. Register spills are an error of the build.

#include <algorithm>
#include <string>
#include <vector>

#include "tests/gpu_emulator/driver/counters.h"
#include "tests/kernels/cuda/sized_case.h"
#include "tests/kernels/cuda/uses_wgmma.h"

namespace quire::kernels {
namespace {

using emulator::LaunchCounters;

class AttentionCostTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(emulator::TakeLaunchCounters()) << "this needs the emulator";
  }

  // The launches of the attention call: its plan, its kernels and its merge.
  std::vector<LaunchCounters> Measure(const VariantCase& test) {
    emulator::TakeLaunchCounters();
    RunCase(device_, test);
    std::vector<LaunchCounters> launches = *emulator::TakeLaunchCounters();
    launches.erase(launches.begin(),
                   std::find_if(launches.begin(), launches.end(),
                                [](const LaunchCounters& launch) {
                                  return IsNamed(launch, "PlanKernel");
                                }));
    return launches;
  }

  static bool IsNamed(const LaunchCounters& launch, const std::string& part) {
    return launch.kernel.find(part) != std::string::npos;
  }

  void ExpectNoBankConflicts(const VariantCase& test) {
    int checked = 0;
    for (const LaunchCounters& launch : Measure(test)) {
      if (!IsNamed(launch, "AttentionKernel")) continue;
      ++checked;
      EXPECT_GT(launch.total.shared_passes, 1000) << launch.kernel;
      for (const auto& instruction : launch.instructions) {
        EXPECT_EQ(instruction.counters.bank_conflicts, 0)
            << launch.kernel << ": " << instruction.text;
      }
    }
    EXPECT_EQ(checked, 2) << "head size " << test.shape().head_dim;
  }

  // The call loads the K and V of `tokens`, and at most `bound` times that.
  void ExpectLoads(const std::string& name, const VariantCase& test, int tokens,
                   double bound = 1.05) {
    uint64_t loaded = 0;
    for (const LaunchCounters& launch : Measure(test)) {
      loaded += launch.total.global_bytes_loaded;
    }
    const KvShape& shape = test.shape();
    const double least = 1.0 * tokens * shape.BlockBytes() / shape.block_size;
    RecordProperty(name, std::to_string(loaded / least));
    EXPECT_GE(loaded, least) << name;
    EXPECT_LE(loaded, bound * least) << name;
  }

  // The grid is as many blocks as the occupancy calculation says are resident.
  void ExpectTwoDecodeBlocksFit(int q_heads, const KvShape& shape) {
    constexpr int kWarps = 4;
    std::vector<std::pair<int, int>> lengths(800 / shape.kv_heads, {0, 0});
    lengths[0] = {1, 1};
    uint64_t blocks = 0;
    for (const auto& launch : Measure(SizedCase(lengths, q_heads, shape))) {
      if (!IsNamed(launch, fmt::format("Tiling<{}, true", shape.head_dim)))
        continue;
      blocks = launch.instructions[0].counters.warp_instructions / kWarps;
    }
    RecordProperty(
        fmt::format("resident_{}_{}", NameOf(shape.dtype), shape.head_dim),
        blocks / emulator::kMultiprocessors);
    EXPECT_GE(blocks, 2 * emulator::kMultiprocessors);
    EXPECT_LT(blocks, 800) << "the work, not the occupancy, set the grid";
  }

 private:
  TestDevice device_{CudaKind(DType::kBf16)};
};

constexpr KvShape kBf16Heads = {DType::kBf16, 16, 2, 128};
constexpr KvShape kFp8Heads = {DType::kFp8, 16, 2, 128};

TEST_F(AttentionCostTest, NoBankConflicts) {
  for (const int head_dim : {64, 80, 96, 128, 256}) {
    ExpectNoBankConflicts(
        SizedCase({{1, 200}, {40, 200}}, 4, {DType::kBf16, 16, 1, head_dim}));
  }
}

TEST_F(AttentionCostTest, NoBankConflictsInFp8OrLatentCachesOrFusedRope) {
  for (const KvShape& shape :
       {KvShape{DType::kFp8, 16, 1, 64}, KvShape{DType::kFp8, 16, 1, 128},
        KvShape{DType::kFp8, 16, 1, 256}, DeepSeekShape(DType::kBf16),
        DeepSeekShape(DType::kFp8)}) {
    VariantCase test = SizedCase({{1, 140}, {4, 100}}, 4, shape);
    ExpectNoBankConflicts(test);
    test.settings.rope.pairs =
        shape.latent() ? RopePairs::kInterleaved : RopePairs::kHalfSplit;
    ExpectNoBankConflicts(test);
  }
}

TEST_F(AttentionCostTest, DecodeLoadsLittleMoreThanItsKeysAndValues) {
  ExpectLoads("ratio_at_146", SizedCase({{1, 146}}, 8, kBf16Heads), 146);
  ExpectLoads("ratio_at_2100", SizedCase({{1, 2100}}, 8, kBf16Heads), 2100);
}

TEST_F(AttentionCostTest, Fp8LoadsHalfTheBytes) {
  ASSERT_EQ(2 * kFp8Heads.BlockBytes(), kBf16Heads.BlockBytes());
  ExpectLoads("ratio", SizedCase({{1, 2100}}, 8, kFp8Heads), 2100);
}

TEST_F(AttentionCostTest, LoadsFollowTheWindow) {
  constexpr int kWindow = 1024;
  VariantCase decode = SizedCase({{1, 4000}}, 8, kBf16Heads);
  decode.settings.window_left = kWindow - 1;
  ExpectLoads("decode", decode, kWindow);

  // Each tile of 128 queries loads its own tokens and the 31 before them, and
  // the queries, which are half a token's bytes each.
  VariantCase prefill = SizedCase({{512, 600}}, 1, {DType::kBf16, 16, 1, 64});
  prefill.settings.window_left = 31;
  ExpectLoads("prefill", prefill, 4 * (128 + 31) + 512 / 2);
}

// The merge reads a state for each split that had a block of its own.
TEST_F(AttentionCostTest, AShortChunkSpreadsItsKeysOverBlocks) {
  constexpr int kRows = 16 * 4;
  constexpr int kDim = 64;
  const LaunchCounters merge =
      Measure(SizedCase({{16, 8192}}, 4, {DType::kBf16, 16, 1, kDim})).back();
  ASSERT_TRUE(IsNamed(merge, "MergeSplitsKernel")) << merge.kernel;
  EXPECT_GE(merge.total.global_bytes_loaded, 8 * kRows * kDim * sizeof(float));
}

TEST_F(AttentionCostTest, PrefillUsesWgmmaUnlessThatIsTurnedOff) {
  for (const KvShape& shape : {kBf16Heads, kFp8Heads}) {
    const LaunchCounters prefill = Measure(SizedCase({{2, 2}}, 2, shape)).at(1);
    EXPECT_EQ(IsNamed(prefill, "WgmmaAttentionKernel"), UsesWgmma())
        << prefill.kernel;
  }
}

TEST_F(AttentionCostTest, DecodingIsOneLaunchAfterThePlan) {
  VariantCase test = SizedCase({{1, 600}, {1, 20}}, 8, kBf16Heads);
  test.settings.batch.only_decodes = true;
  EXPECT_EQ(Measure(test).size(), 2);
}

// Beside the 16 queries and the splits' states, which are large.
TEST_F(AttentionCostTest, ALatentRowIsLoadedOnceAsBothKeyAndValue) {
  ExpectLoads("ratio", SizedCase({{1, 1024}}, 16, DeepSeekShape(DType::kBf16)),
              1024, 1.1);
}

TEST_F(AttentionCostTest, TwoDecodeBlocksFitAMultiprocessor) {
  ExpectTwoDecodeBlocksFit(8, kBf16Heads);
  ExpectTwoDecodeBlocksFit(8, kFp8Heads);
  ExpectTwoDecodeBlocksFit(16, DeepSeekShape(DType::kBf16));
}

}  // namespace
}  // namespace quire::kernels
