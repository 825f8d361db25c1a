#include <string>
#include <utility>

#include "gtest/gtest.h"
#include "tests/scheduler/core/rig.h"

namespace quire::scheduler {
namespace {

// One that leaves this many full blocks.
TokenRequest InSession(std::string session, RequestId id, int num_blocks) {
  TokenRequest request = MakeRequest(id, num_blocks * kBlockSize + 1, 2);
  request.session_id = std::move(session);
  return request;
}

// Pushes every cached block out of a pool of 16.
void Churn(Rig* rig) {
  for (RequestId id = 100; id < 106; ++id) {
    rig->Serve(MakeRequest(id, 6 * kBlockSize, 2));
  }
}

TEST(SessionsTest, PinsSurvivePressureThatEvictsTheRest) {
  Rig rig(PoolOf(16));
  rig.Serve(InSession("a", 1, 3));
  rig.Serve(InSession("", 2, 3));
  EXPECT_EQ(rig.stats().pinned_blocks, 3);
  Churn(&rig);
  EXPECT_EQ(rig.Serve(Again(InSession("", 1, 3), 3)), 3 * kBlockSize);
  EXPECT_EQ(rig.Serve(Again(InSession("", 2, 3), 4)), 0);
}

TEST(SessionsTest, PinsOnSharedBlocksAreBounded) {
  SchedulerConfig config = PoolOf(16);
  config.session_quota = 0.25;
  config.max_repeated_pins = 2;  // So two sessions keep their 3 pins.
  Rig rig(config);
  RequestId id = 0;
  for (const char* name : {"a", "b", "c"}) {
    rig.Serve(Again(InSession(name, 1, 3), ++id));
  }
  EXPECT_TRUE(rig.scheduler.ReleaseSession("c", 0));
  EXPECT_EQ(rig.stats().pinned_blocks, 3);
  EXPECT_TRUE(rig.scheduler.ReleaseSession("b", 0));
  EXPECT_EQ(rig.stats().pinned_blocks, 0) << "the oldest has lost its pins";
  EXPECT_EQ(rig.stats().sessions, 1);
}

TEST(SessionsTest, ReleaseLeavesTheBlocksToBeEvicted) {
  Rig rig(PoolOf(16));
  rig.Serve(InSession("a", 1, 3));
  EXPECT_FALSE(rig.scheduler.ReleaseSession("b", 0));
  EXPECT_TRUE(rig.scheduler.ReleaseSession("a", 0));
  EXPECT_FALSE(rig.scheduler.ReleaseSession("a", 0));
  EXPECT_EQ(rig.stats().pinned_blocks, 0);
  Churn(&rig);
  EXPECT_EQ(rig.Serve(Again(InSession("", 1, 3), 2)), 0);
}

TEST(SessionsTest, ExpiresOnlyAfterItsLastRequest) {
  Rig rig(PoolOf(16));
  rig.Serve(InSession("a", 1, 3));
  EXPECT_EQ(rig.scheduler.NextExpiry(), 600);
  rig.Add(InSession("a", 2, 2));
  rig.scheduler.SetTime(1000);
  EXPECT_EQ(rig.stats().pinned_blocks, 3);
  rig.Drain();
  rig.scheduler.SetTime(1599);
  EXPECT_EQ(rig.stats().pinned_blocks, 2) << "the new pins replace the old";
  rig.scheduler.SetTime(1600);
  EXPECT_EQ(rig.stats().pinned_blocks, 0);
  EXPECT_EQ(rig.stats().sessions, 0);
  EXPECT_EQ(rig.scheduler.NextExpiry(), std::nullopt);
}

TEST(SessionsTest, ARequestDoesNotReviveAReleasedSession) {
  Rig rig(PoolOf(16));
  rig.Add(InSession("a", 1, 3));
  rig.Plan();
  EXPECT_TRUE(rig.scheduler.ReleaseSession("a", 0));
  rig.Drain();
  EXPECT_EQ(rig.stats().pinned_blocks, 0);
}

TEST(SessionsTest, TheQuotaCutsNewPinsAndCountsSharedOnesOnce) {
  Rig rig(PoolOf(16));
  rig.Serve(InSession("a", 1, 5));
  rig.Serve(Again(InSession("b", 1, 5), 2));
  rig.Serve(InSession("c", 3, 5));
  EXPECT_EQ(rig.stats().pinned_blocks, 8);
  rig.scheduler.ReleaseSession("a", 0);
  Churn(&rig);
  EXPECT_EQ(rig.Serve(Again(InSession("", 3, 5), 4)), 3 * kBlockSize);
  EXPECT_EQ(rig.Serve(Again(InSession("", 1, 5), 5)), 5 * kBlockSize);
}

TEST(SessionsTest, TheOldestPinsYieldToARequestThatNeedsThem) {
  Rig rig(PoolOf(16));
  rig.Serve(InSession("old", 1, 5));
  rig.Serve(InSession("new", 2, 3));
  rig.Serve(MakeRequest(3, 12 * kBlockSize, 5));
  EXPECT_EQ(rig.stats().pinned_blocks, 3);
  rig.Serve(MakeRequest(4, 15 * kBlockSize, kBlockSize));
  EXPECT_EQ(rig.stats().pinned_blocks, 0);
}

TEST(SessionsTest, TheirNumberIsBounded) {
  SchedulerConfig config = PoolOf(16);
  config.max_sessions = 2;
  Rig rig(config);
  for (RequestId id = 0; id < 3; ++id) {
    rig.Serve(InSession(std::to_string(id), id, 1));
  }
  EXPECT_EQ(rig.stats().pinned_blocks, 2);
  EXPECT_FALSE(rig.scheduler.ReleaseSession("0", 0));
}

}  // namespace
}  // namespace quire::scheduler
