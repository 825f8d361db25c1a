// What fair shares must not cost. tests/sim checks the shares themselves.

#include "gtest/gtest.h"
#include "tests/scheduler/core/rig.h"

namespace quire::scheduler {
namespace {

TokenRequest From(ClientId client, RequestId id, int prompt_length,
                  int max_tokens, int num_choices = 1) {
  TokenRequest request = MakeRequest(id, prompt_length, max_tokens);
  request.client = client;
  request.num_choices = num_choices;
  return request;
}

// A request's first eight choices count as one.
SchedulerConfig ManySlots(int num_blocks) {
  SchedulerConfig config = PoolOf(num_blocks, /*max_batch_tokens=*/512);
  config.limits.max_seqs = 256;
  return config;
}

TEST(SharesTest, OneWhoLosesOnlyItsSlotRecomputesLessThanABlock) {
  Rig rig(PoolOf(200));
  const TokenRequest heavy = From({1, 1}, 1, 5 * kBlockSize, 100, 8);
  rig.Add(heavy);
  for (int step = 0; step < 60; ++step) rig.Step();
  rig.Serve(From({2, 2}, 2, 3, 5));
  EXPECT_EQ(rig.totals().preemptions, 1);
  EXPECT_LE(rig.totals().recomputed_tokens, kBlockSize);
  EXPECT_EQ(rig.Output(1, 7).tokens, SoloTokens(heavy, 100, 7));
}

TEST(SharesTest, ABatchsRequestsRunWholeAndInOrder) {
  Rig rig(ManySlots(2000));
  for (RequestId id = 0; id < 100; ++id) rig.Add(From({}, id, 2, 10, 4));
  rig.Step();
  EXPECT_EQ(rig.stats().running_requests, 256 / 4);
  rig.Drain();
  EXPECT_EQ(rig.totals().preemptions, 0);
}

TEST(SharesTest, ChoicesRunTogetherWhenThePoolIsTheLimit) {
  Rig rig(ManySlots(100));
  for (RequestId id = 0; id < 40; ++id) rig.Add(From({1, id}, id, 2, 10, 4));
  rig.Step();
  EXPECT_EQ(rig.stats().running_sequences, 100);
  EXPECT_EQ(rig.stats().running_requests, 100 / 4);
}

TEST(SharesTest, EqualTenantsInAFullPoolDoNotPreemptEachOther) {
  Rig rig(ManySlots(300));
  for (RequestId id = 0; id < 300; ++id) {
    const int length = 20 + FakeDraw(id, 0, 0);
    rig.Add(From({id % 2, id % 2}, id, length, 5 + id % 11));
  }
  rig.Drain();
  EXPECT_EQ(rig.totals().preemptions, 0);
}

TEST(SharesTest, ABlockedPromptLendsToOtherConnectionsButNotItsOwn) {
  for (const ConnectionId connection : {1, 2}) {
    Rig rig(ManySlots(50));
    rig.Add(From({2, 3}, 100, 1, 100));
    rig.Step();
    rig.Add(From({1, 1}, 101, 50 * kBlockSize - 1, 1));
    rig.Step();
    for (RequestId id = 0; id < 20; ++id) {
      rig.Add(From({1, connection}, id, 1, 1));
    }
    for (int step = 0; step < 50; ++step) rig.Step();
    EXPECT_EQ(rig.stats().waiting_sequences, connection == 1 ? 1 + 4 : 1);
  }
}

TEST(PauseTest, KvIsKeptUntilItIsNeeded) {
  Rig rig(PoolOf(8));
  const TokenRequest slow = MakeRequest(1, 4 * kBlockSize, 20);
  rig.Add(slow);
  rig.Step();
  rig.scheduler.SetPaused(1, true);
  rig.Add(MakeRequest(2, 4, 4));
  while (rig.Step()) {
  }
  EXPECT_EQ(rig.Output(1).tokens.size(), 2);
  EXPECT_EQ(rig.stats().active_blocks, 5);

  rig.Add(MakeRequest(3, 6 * kBlockSize, 4));
  while (rig.Step()) {
  }
  EXPECT_EQ(rig.Output(3).ending, Ending::kLength);
  EXPECT_EQ(rig.stats().active_blocks, 0);

  rig.scheduler.SetPaused(1, false);
  rig.Drain();
  EXPECT_EQ(rig.Output(1).tokens, SoloTokens(slow, 20));
}

TEST(PauseTest, NobodyWaitsForAPausedRequestsPrefix) {
  Rig rig(PoolOf(100, /*max_batch_tokens=*/kBlockSize));
  const TokenRequest request = MakeRequest(1, 20 * kBlockSize, 2);
  rig.Add(request);
  rig.Add(Again(request, 2));
  rig.Step();
  rig.scheduler.SetPaused(1, true);
  while (rig.Step()) {
  }
  EXPECT_EQ(rig.Output(2).tokens, SoloTokens(request, 2));
}

}  // namespace
}  // namespace quire::scheduler
