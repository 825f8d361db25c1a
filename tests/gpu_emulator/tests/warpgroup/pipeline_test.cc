// A warp-specialised kernel must be right, and each bug planted in it caught.

#include <gtest/gtest.h>

#include <string>

#include "tests/gpu_emulator/tests/interpreter/expect_fault.h"
#include "tests/gpu_emulator/tests/warpgroup_gemm/gemm_problem.h"

namespace quire::emulator {
namespace {

using enum GemmBug;
using enum Handover;

// Each stage is filled more than twice, so that both parities come back.
constexpr int kTiles = 8;

TEST(PipelineTest, EveryHandoverGivesTheProduct) {
  for (const Handover handover :
       {kThreadsArrive, kWarpsArrive, kConsumersFence}) {
    const GemmProblem problem(/*blocks=*/2, kTiles);
    problem.Run(handover, kNone);
    EXPECT_EQ(problem.Result(), problem.Expected());
  }
}

void ExpectCaught(Handover handover, GemmBug bug,
                  const std::string& instruction, const std::string& problem) {
  SCOPED_TRACE(static_cast<int>(bug));
  ExpectKernelFault("WarpgroupGemm", instruction, problem, [&] {
    const GemmProblem gemm(/*blocks=*/1, kTiles);
    gemm.Run(handover, bug);
  });
}

TEST(PipelineDeathTest, MbarriersThatAreSetUpWrongly) {
  ExpectCaught(kThreadsArrive, kNoBarrierAfterInit, "mbarrier.try_wait",
               "race .*`mbarrier.init");
  ExpectCaught(kThreadsArrive, kTooFewArrivalsExpected, "mbarrier.arrive",
               "too many arrivals");
  for (const GemmBug bug : {kTooManyArrivalsExpected, kWrongFirstParity}) {
    ExpectCaught(kThreadsArrive, bug, "mbarrier.try_wait",
                 "deadlock: the mbarrier.*thread \\(128, 0, 0\\).* stuck too");
  }
}

TEST(PipelineDeathTest, AStageIsReadTooEarly) {
  ExpectCaught(kThreadsArrive, kNoWaitForFullStage, "wgmma.mma_async",
               "race between warps");
  ExpectCaught(kThreadsArrive, kArrivalBeforeCopiesLand, "wgmma.mma_async",
               "race with a copy in flight.*without a cp.async wait");
  ExpectCaught(kWarpsArrive, kNoSyncwarpBeforeArrival, "wgmma.mma_async",
               "race between warps");
}

TEST(PipelineDeathTest, TheProxyFenceIsMissingOrMisplaced) {
  for (const GemmBug bug : {kNoProxyFence, kProxyFenceBeforeCopiesLand}) {
    ExpectCaught(kThreadsArrive, bug, "wgmma.mma_async",
                 "race between proxies.*`cp.async.cg");
  }
  ExpectCaught(kConsumersFence, kProxyFenceBeforeWait, "wgmma.mma_async",
               "race between proxies");
}

TEST(PipelineDeathTest, AStageIsOverwrittenTooEarly) {
  ExpectCaught(kThreadsArrive, kNoWaitForEmptyStage, "mbarrier.arrive",
               "too many arrivals");
  for (const GemmBug bug : {kStageReleasedInFlight, kOneWarpReleases}) {
    ExpectCaught(kThreadsArrive, bug, "cp.async.cg",
                 "race with a wgmma in flight: it writes offset");
  }
}

TEST(PipelineDeathTest, RegistersAreTouchedInFlight) {
  for (const GemmBug bug : {kFragmentsLoadedInFlight, kNoCommit}) {
    ExpectCaught(kThreadsArrive, bug, "",
                 "race with a wgmma in flight: it writes a fragment");
  }
  ExpectCaught(kThreadsArrive, kSumsReadInFlight, "st.global",
               "race with a wgmma in flight: it reads the accumulator");
}

TEST(PipelineDeathTest, TheWgmmaFenceIsMissing) {
  ExpectCaught(kThreadsArrive, kNoFirstWgmmaFence, "wgmma.mma_async",
               "no wgmma.fence before the first");
  ExpectCaught(kThreadsArrive, kNoLaterWgmmaFence, "wgmma.mma_async",
               "no wgmma.fence since the last access to its fragment");
}

TEST(PipelineDeathTest, TheConsumersAskForMoreRegistersThanTheProducerFrees) {
  ExpectCaught(kThreadsArrive, kTooManyRegisters, "",
               "deadlock.*setmaxnreg.inc.sync.aligned.u32 240");
}

}  // namespace
}  // namespace quire::emulator
