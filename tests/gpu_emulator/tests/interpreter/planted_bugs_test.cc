// Bugs of the kind that attention kernels have, each beside its correct twin.

#include <gtest/gtest.h>

#include <vector>

#include "tests/gpu_emulator/tests/interpreter/expect_fault.h"
#include "tests/gpu_emulator/tests/interpreter/faulty_kernels.h"
#include "tests/gpu_emulator/tests/paged_attention/attention_problem.h"

namespace quire::emulator {
namespace {

class AttentionDeathTest : public testing::Test {
 protected:
  void ExpectCaught(Bug bug, const std::string& instruction,
                    const std::string& problem) const {
    ExpectKernelFault("PagedAttention", instruction, problem,
                      [&] { attention.Run(bug); });
  }

  // The first wraps the pipeline, and ends inside a page.
  const AttentionProblem attention{
      {(kStages + 1) * kPageTokens + 37, 1, kPageTokens}};
};

TEST_F(AttentionDeathTest, TheKernelWithoutBugsIsRight) {
  for (const Bug bug : {Bug::kNone, Bug::kNoSwizzle}) {
    attention.Run(bug);
    EXPECT_LT(attention.LargestError(), kAttentionTolerance);
  }
}

TEST_F(AttentionDeathTest, NoBarrierAfterAWait) {
  ExpectCaught(Bug::kNoBarrierAfterWait, "ldmatrix", "race .*`cp.async");
}

TEST_F(AttentionDeathTest, NoBarrierBeforeARefill) {
  ExpectCaught(Bug::kNoBarrierBeforeRefill, "cp.async", "race .*`ldmatrix");
}

TEST_F(AttentionDeathTest, NoBarrierBeforeTheMerge) {
  ExpectCaught(Bug::kNoBarrierBeforeMerge, "st.shared",
               "race between warps.*`ld.shared.*without a barrier");
}

TEST_F(AttentionDeathTest, NoWait) {
  ExpectCaught(Bug::kNoWait, "ldmatrix",
               "race with a copy in flight.*`cp.async");
}

TEST_F(AttentionDeathTest, WaitOffByOne) {
  ExpectCaught(Bug::kWaitOffByOne, "ldmatrix",
               "race with a copy in flight.*`cp.async");
}

TEST_F(AttentionDeathTest, ReadThroughAPaddingPage) {
  ExpectCaught(Bug::kReadsPaddingPage, "cp.async",
               "out of bounds: 16 bytes at offset -[0-9]+ of");
}

TEST_F(AttentionDeathTest, SharedWritePastItsTile) {
  ExpectCaught(
      Bug::kWritesPastTile, "st.shared",
      "out of bounds.*offset 4096 of 4096-byte shared variable .*query_tile");
}

TEST_F(AttentionDeathTest, TailOfValuesNotZeroFilled) {
  ExpectCaught(Bug::kTailNotZeroFilled, "cp.async", "uninitialised read");
}

TEST_F(AttentionDeathTest, Over48KilobytesWithoutOptingIn) {
  // No other test opts in for this variant in this process.
  EXPECT_EXIT(attention.Run(Bug::kNoWait, /*opt_in_to_shared_memory=*/false),
              testing::ExitedWithCode(kFaultExitStatus),
              "gpu-emulator: .*PagedAttention.*shared memory");
}

TEST_F(AttentionDeathTest, LayoutBugsGiveWrongValues) {
  for (const Bug bug : {Bug::kWrongFragmentOrder, Bug::kNoTranspose}) {
    attention.Run(bug);
    EXPECT_GT(attention.LargestError(), 100 * kAttentionTolerance);
  }
}

TEST(RaceDeathTest, WithinAWarp) {
  const DeviceArray<int> received(32);
  for (const WarpSync sync : {WarpSync::kWhole, WarpSync::kPairs}) {
    Start(PassWithinWarp, {}, sync, received.get());
    EXPECT_EQ(received.Read()[6], 7);
  }
  for (const WarpSync sync :
       {WarpSync::kNone, WarpSync::kWrongLanes, WarpSync::kShuffle}) {
    ExpectKernelFault("PassWithinWarp", "ld.shared",
                      "race within a warp.*`st.shared.*without __syncwarp",
                      [&] { Start(PassWithinWarp, {}, sync, received.get()); });
  }
}

TEST(RaceDeathTest, BetweenBlocks) {
  const DeviceArray<int> counts{std::vector<int>(32)};
  Start(Increment, {1, 32}, counts.get());
  Start(Increment, {1, 32}, counts.get());
  EXPECT_EQ(counts.Read(), std::vector(32, 2));
  ExpectKernelFault("Increment", "ld.global", "race between blocks.*`st.global",
                    [&] {
                      Start(Increment, {2, 32}, counts.get());
                    });
}

int SumInLastBlock(Handoff handoff) {
  const DeviceArray<int> parts(5 * 64);
  const DeviceArray<uint32_t> finished{std::vector<uint32_t>(1)};
  const DeviceArray<int> sum{std::vector<int>(1)};
  for (int launch = 0; launch < 2; ++launch) {
    Start(LastBlockMerges, {5, 64}, handoff, parts.get(), finished.get(),
          sum.get());
  }
  return sum.Read()[0];
}

TEST(RaceDeathTest, TheLastBlockMerges) {
  for (const Handoff handoff :
       {Handoff::kEveryThreadFences, Handoff::kOneThreadFences,
        Handoff::kReleaseAndAcquire}) {
    EXPECT_EQ(SumInLastBlock(handoff), 2 * (319 * 320 / 2));
  }
  for (const Handoff handoff :
       {Handoff::kNoFence, Handoff::kFenceOfTheBlockOnly,
        Handoff::kNoBarrierBeforeFence}) {
    ExpectKernelFault("LastBlockMerges", "ld.global", "race between blocks",
                      [&] { SumInLastBlock(handoff); });
  }
  ExpectKernelFault("LastBlockMerges", "ld.global.nc", "stale read",
                    [] { SumInLastBlock(Handoff::kReadOnlyCache); });
  ExpectKernelFault("LastBlockMerges", "atom", "race between blocks.*`st",
                    [] { SumInLastBlock(Handoff::kFirstBlockResets); });
}

TEST(RaceDeathTest, WritersOfOneByteMustAgree) {
  const DeviceArray<uint8_t> bytes(64);
  Start(WriteBytes, {1, 64}, bytes.get(), /*stride=*/1, /*divisor=*/1);
  Start(WriteBytes, {1, 64}, bytes.get(), /*stride=*/0, /*divisor=*/64);
  EXPECT_EQ(bytes.Read()[63], 63);
  ExpectKernelFault("WriteBytes", "st.global", "race between warps", [&] {
    Start(WriteBytes, {1, 64}, bytes.get(), 0, 32);
  });
}

TEST(RaceDeathTest, ReadBeforeTheWaitForThePreviousKernel) {
  const auto run = [](bool waits_first) {
    const DeviceArray<int> values(32);
    const DeviceArray<int> doubled(32);
    Start(Produce, {}, values.get());
    Start(Consume, {.overlaps_previous = true}, waits_first, values.get(),
          doubled.get());
    return doubled.Read()[21];
  };
  EXPECT_EQ(run(true), 42);
  ExpectKernelFault(
      "Consume", "ld.global",
      "race with an earlier kernel.*Produce.*without griddepcontrol.wait",
      [&] { run(false); });
}

TEST(RaceDeathTest, ConstantsAndPrefetchesNeedNoWaitForThePreviousKernel) {
  const DeviceArray<int> weights{std::vector(32, 3)};
  const DeviceArray<int> values(32);
  const DeviceArray<int> products(32);
  const auto run = [&](const int* read_early) {
    Start(Produce, {}, values.get());
    Start(Scale, {.overlaps_previous = true}, read_early, values.get(),
          products.get());
    return products.Read()[21];
  };
  EXPECT_EQ(run(weights.get()), 63);
  ExpectKernelFault("Scale", "ld.global.nc", "race with an earlier kernel",
                    [&] { run(values.get()); });
}

}  // namespace
}  // namespace quire::emulator
