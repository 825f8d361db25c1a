// What only the CUDA back end's experts must do: serve any routing from one
// graph and one grid, and load no more than they need.

#include <string>
#include <vector>

#include "tests/gpu_emulator/driver/counters.h"
#include "tests/kernels/cuda/uses_wgmma.h"
#include "tests/kernels/experts_case.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

using emulator::LaunchCounters;

class CudaExpertsTest : public testing::Test {
 protected:
  TestDevice device{CudaKind(DType::kBf16)};
};

TEST_F(CudaExpertsTest, AGraphFollowsTheChoicesOfEachLaunch) {
  constexpr int kTokens = 20;
  const ExpertsCase test(device, {6, 2, 24, 16}, kTokens);
  const std::vector<float> in = test.RandomInputs(kTokens);
  const ExpertsParams params =
      test.Put(in, std::vector<ExpertChoice>(2 * kTokens));
  const auto calls = [&] {
    device->Experts(params);
    return absl::OkStatus();
  };
  ASSERT_OK(calls());
  ASSERT_OK_AND_ASSIGN(const auto graph, device->Capture(calls));
  for (const int used : {6, 2}) {
    const std::vector<ExpertChoice> choices = test.RandomChoices(kTokens, used);
    device.Write(choices, const_cast<ExpertChoice*>(params.choices));
    graph->Launch();
    const std::vector<float> from_graph = device.GetMatrix(params.out);
    EXPECT_EQ(from_graph, test.Run(in, choices));
  }
}

// An H100 holds 396 blocks of the narrow tiling, and at most 264 of a wide one.
TEST_F(CudaExpertsTest, ABlockTakesSeveralTilesInTurn) {
  TestDevice reference(ReferenceKind());
  const ExpertLimits sizes = {420, 30, 8, 8};
  for (const int tokens : {14, 225}) {
    const ExpertsCase actual(device, sizes, tokens);
    const ExpertsCase expected(reference, sizes, tokens);
    std::vector<ExpertChoice> choices(tokens * sizes.choices_per_token);
    for (int i = 0; i < sizes.count; ++i) choices[i] = {i, 0.125F};
    const std::vector<float> in = actual.RandomInputs(tokens);
    EXPECT_TRUE(
        AllNear(actual.Run(in, choices), expected.Run(in, choices), 0x1p-7F));
  }
}

TEST_F(CudaExpertsTest, RefusesAHiddenSizeThatIsNotWholeChunks) {
  EXPECT_TRUE(FailsWith(device->CheckKernels({.vocab_size = 9,
                                              .q_heads = 1,
                                              .kv = {DType::kBf16, 16, 1, 16},
                                              .experts = {4, 2, 100, 32}}),
                        "a hidden size of 100"));
}

// Register spills are an error of the build.
class ExpertsCostTest : public CudaExpertsTest {
 protected:
  void SetUp() override {
    ASSERT_TRUE(emulator::TakeLaunchCounters()) << "this needs the emulator";
  }

  // The launches of the two products.
  static std::vector<LaunchCounters> Measure(const ExpertsCase& test,
                                             int tokens, int used) {
    emulator::TakeLaunchCounters();
    test.Run(test.RandomInputs(tokens), test.RandomChoices(tokens, used));
    std::vector<LaunchCounters> launches = *emulator::TakeLaunchCounters();
    std::erase_if(launches, [](const LaunchCounters& launch) {
      return launch.kernel.find("GroupedGemmKernel") == std::string::npos;
    });
    EXPECT_EQ(launches.size(), 2);
    return launches;
  }
};

TEST_F(ExpertsCostTest, WeightBytesFollowTheActiveExperts) {
  const ExpertLimits sizes = {16, 2, 256, 128};
  const double expert_bytes = 3 * sizes.hidden * sizes.width * sizeof(uint16_t);
  const ExpertsCase test(device, sizes, 160);
  // A tile of `weight_rows` also loads its group's input rows.
  const auto expect_loads = [&](int tokens, int used, double weight_rows) {
    double all = 0;
    double operands = 0;
    for (const LaunchCounters& launch : Measure(test, tokens, used)) {
      all += launch.total.global_bytes_loaded;
      for (const auto& [text, line, counters] : launch.instructions) {
        if (text.find("cp.async") == std::string::npos) continue;
        operands += counters.global_bytes_loaded;
      }
    }
    EXPECT_EQ(operands / expert_bytes,
              used + tokens * sizes.choices_per_token / weight_rows);
    // The rest are the lists of tiles and rows.
    EXPECT_LT(all, 1.1 * operands) << tokens << " tokens";
    RecordProperty(fmt::format("loaded_by_{}_tokens_on_{}", tokens, used),
                   fmt::format("{:.2f}", all / expert_bytes));
  };
  expect_loads(1, 2, 64);
  expect_loads(16, 2, 64);
  expect_loads(16, 6, 64);
  expect_loads(64, 16, 64);
  expect_loads(160, 4, UsesWgmma() ? 256 : 128);
}

TEST_F(ExpertsCostTest, ProductsHaveNoBankConflicts) {
  const ExpertsCase test(device, {2, 2, 128, 64}, 120);
  for (const int tokens : {5, 20, 50, 90, 120}) {
    for (const LaunchCounters& launch : Measure(test, tokens, 2)) {
      EXPECT_GT(launch.total.shared_passes, 500) << launch.kernel;
      EXPECT_EQ(launch.total.bank_conflicts, 0) << launch.kernel;
    }
  }
}

}  // namespace
}  // namespace quire::kernels
