#include <memory>
#include <vector>

#include "common/error_details.h"
#include "gtest/gtest.h"
#include "scheduler/api/caller.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;

class MemoryBudgetTest : public testing::Test {
 protected:
  std::shared_ptr<Caller> NewCaller(ClientId client = {}) {
    return std::make_shared<Caller>(budget_, client);
  }

  absl::Status Hold(ClientId client, int64_t bytes) {
    return held_.emplace_back(NewCaller(client)).Resize(bytes, "a test");
  }

  // Makes requests of `bytes` from `next()` until one is refused.
  template <typename Next>
  void Fill(int64_t bytes, Next next) {
    absl::Status status;
    while (status.ok()) status = Hold(next(), bytes);
    EXPECT_EQ(ReasonOf(status), reason::kOverloaded);
    EXPECT_LE(budget_.used(), budget_.limit());
  }

  MemoryBudget budget_{4096 * kMiB};
  std::vector<MemoryLease> held_;
};

TEST_F(MemoryBudgetTest, OnlyWhatFitsAnIdleServerIsWorthRetrying) {
  constexpr int64_t kMost = 2205 * kMiB;  // 15/16 of 3/4 of 7/8 of 7/8.
  EXPECT_EQ(budget_.max_request_bytes(), kMost);
  ASSERT_OK(Hold({1, 1}, kMost));
  EXPECT_EQ(ReasonOf(Hold({2, 2}, kMost)), reason::kOverloaded);
  for (const int64_t bytes : {kMost + 1, int64_t{-1}}) {
    const absl::Status never = Hold({2, 2}, bytes);
    EXPECT_TRUE(absl::IsInvalidArgument(never));
    EXPECT_EQ(ReasonOf(never), reason::kRequestTooLarge);
  }
  held_.clear();
  EXPECT_EQ(budget_.used(), 0);
  EXPECT_OK(Hold({2, 2}, kMost));
}

TEST_F(MemoryBudgetTest, TheLeasesOfOneCallAddUp) {
  const auto caller = NewCaller();
  MemoryLease first(caller);
  MemoryLease second(caller);
  ASSERT_OK(first.Resize(2000 * kMiB, "one"));
  EXPECT_TRUE(FailsWith(second.CheckFits(500 * kMiB, "two"), "two needs"));
  EXPECT_TRUE(absl::IsInvalidArgument(second.Resize(500 * kMiB, "two")));
  EXPECT_EQ(budget_.used(), 2000 * kMiB);
  ASSERT_OK(first.Resize(kMiB, "one"));
  ASSERT_OK(second.Resize(500 * kMiB, "two"));
  second = std::move(first);
  EXPECT_EQ(budget_.used(), kMiB);
}

TEST_F(MemoryBudgetTest, AConnectionLeavesRoomForOthersOfItsTenant) {
  Fill(kMiB / 2, [] { return ClientId{1, 1}; });
  EXPECT_OK(Hold({1, 2}, 20 * kMiB));
}

TEST_F(MemoryBudgetTest, ATenantLeavesRoomForOthers) {
  ConnectionId connection = 0;
  Fill(kMiB / 2, [&] { return ClientId{1, ++connection}; });
  EXPECT_OK(Hold({2, ++connection}, 200 * kMiB));
}

TEST_F(MemoryBudgetTest, LargeRequestsLeaveRoomForSmallOnes) {
  ConnectionId connection = 0;
  Fill(2 * kMiB, [&] { return ClientId{1, ++connection}; });
  for (int i = 0; i < 400; ++i) ASSERT_OK(Hold({1, ++connection}, kMiB));
}

TEST_F(MemoryBudgetTest, AFullQueueLeavesRoomForRepliesAndTheyForNewcomers) {
  Fill(kMiB / 4, [] { return ClientId{1, 1}; });
  ASSERT_OK(held_.front().Grow(100 * kMiB, "a test"));
  for (size_t i = 0; held_[i].Grow(kMiB, "a test").ok();) ++i;
  EXPECT_OK(Hold({1, 2}, kMiB));
  EXPECT_OK(Hold({2, 3}, 200 * kMiB));
}

TEST_F(MemoryBudgetTest, TheRepliesOfOneCallShareASmallOverdraft) {
  ASSERT_OK(Hold({1, 1}, 100 * kMiB));
  budget_.SetLimit(50 * kMiB);
  const auto caller = NewCaller({1, 2});
  MemoryLease first(caller);
  MemoryLease second(caller);
  EXPECT_OK(first.Grow(kMiB / 10, "one"));
  EXPECT_EQ(ReasonOf(second.Grow(kMiB / 10, "two")), reason::kOverloaded);
  EXPECT_EQ(budget_.used(), 100 * kMiB + kMiB / 10);
}

TEST_F(MemoryBudgetTest, ALowerLimitRefusesOnlyGrowth) {
  ASSERT_OK(Hold({1, 1}, 100 * kMiB));
  budget_.SetLimit(50 * kMiB);
  EXPECT_EQ(ReasonOf(Hold({2, 2}, 1)), reason::kOverloaded);
  EXPECT_OK(held_[0].Resize(10 * kMiB, "a test"));
  EXPECT_OK(Hold({2, 2}, kMiB));
}

TEST_F(MemoryBudgetTest, ASlowReaderIsBackedUpUntilItHasDrained) {
  auto caller = NewCaller();
  caller->AddUnsent(kMiB / 2);
  EXPECT_FALSE(caller->backed_up());
  caller->AddUnsent(kMiB);
  EXPECT_TRUE(caller->backed_up());
  int resumed = 0;
  caller->OnDrained([&resumed] { ++resumed; });
  caller->RemoveUnsent(kMiB);
  EXPECT_EQ(resumed, 0);
  caller->RemoveUnsent(kMiB / 2 - 1);
  caller->RemoveUnsent(0);
  EXPECT_EQ(resumed, 1);
  caller.reset();
  EXPECT_EQ(budget_.used(), 0);
}

TEST_F(MemoryBudgetTest, AReaderIsBackedUpSoonerWhenMemoryIsShort) {
  const auto caller = NewCaller({1, 1});
  caller->AddUnsent(kMiB / 2);
  Fill(kMiB / 4, [] { return ClientId{1, 1}; });
  EXPECT_TRUE(caller->backed_up());
}

}  // namespace
}  // namespace quire::scheduler
