#include <algorithm>

#include "gtest/gtest.h"
#include "tests/scheduler/core/rig.h"

namespace quire::scheduler {
namespace {

constexpr int kB = kBlockSize;

TEST(PrefixCacheTest, ARepeatReusesFullBlocksButNeverItsLastToken) {
  const int cases[][2] = {{kB - 1, 0}, {kB, 0}, {kB + 1, kB}, {2 * kB, kB}};
  for (const auto& [length, reused] : cases) {
    Rig rig(PoolOf(8));
    EXPECT_EQ(rig.Serve(MakeRequest(1, length, 5)), 0);
    EXPECT_EQ(rig.Serve(Again(MakeRequest(1, length, 5), 2)), reused);
    EXPECT_EQ(rig.totals().cached_tokens, reused);
  }
}

TEST(PrefixCacheTest, ASequelReusesTheOutputToo) {
  Rig rig(PoolOf(8));
  TokenRequest request = MakeRequest(1, 10, 40);
  rig.Serve(request);
  for (const TokenId token : rig.Output(1).tokens) {
    request.prompt.push_back(token);
  }
  EXPECT_EQ(rig.Serve(Again(request, 2)), 3 * kB);
}

TEST(PrefixCacheTest, EqualBlocksAfterDifferentOnesAreNoHit) {
  Rig rig(PoolOf(16));
  TokenRequest request = MakeRequest(1, 3 * kB + 1, 2);
  rig.Serve(request);
  request.prompt[kB] = (request.prompt[kB] + 1) % kFakeVocabSize;
  EXPECT_EQ(rig.Serve(Again(request, 2)), kB);
}

TEST(PrefixCacheTest, DifferentSaltsShareNothing) {
  Rig rig(PoolOf(16));
  TokenRequest request = MakeRequest(1, 2 * kB + 1, 2);
  for (const int reused : {0, 2 * kB}) {
    for (const char* salt : {"", "a", "ab"}) {
      request.cache_salt = salt;
      ++request.id;
      EXPECT_EQ(rig.Serve(request), reused) << salt;
    }
  }
}

TEST(PrefixCacheTest, EvictsTheLeastRecentlyUsedFromItsEnd) {
  Rig rig(PoolOf(7));
  const TokenRequest a = MakeRequest(1, 2 * kB + 1, 1);
  const TokenRequest b = MakeRequest(2, 2 * kB + 1, 1);
  rig.Serve(a);
  rig.Serve(b);
  rig.Serve(Again(a, 3));
  rig.Serve(MakeRequest(4, 3 * kB + 1, 1));
  EXPECT_EQ(rig.totals().evicted_blocks, 1);
  EXPECT_EQ(rig.Serve(Again(a, 5)), 2 * kB);
  EXPECT_EQ(rig.Serve(Again(b, 6)), kB);
}

TEST(PrefixCacheTest, CanBeTurnedOff) {
  SchedulerConfig config = PoolOf(8);
  config.prefix_cache = false;
  Rig rig(config);
  rig.Serve(MakeRequest(1, 40, 2));
  EXPECT_EQ(rig.Serve(Again(MakeRequest(1, 40, 2), 2)), 0);
  EXPECT_EQ(rig.stats().free_blocks, 8);
}

TEST(PrefixCacheTest, IsEmptyInANewEpoch) {
  Rig rig(PoolOf(8));
  rig.Serve(MakeRequest(1, 40, 2));
  rig.NewEpoch();
  EXPECT_EQ(rig.stats().free_blocks, 8);
  EXPECT_EQ(rig.Serve(Again(MakeRequest(1, 40, 2), 2)), 0);
}

TEST(PrefixCacheTest, APromptCancelledMidPrefillLeavesWhatItComputed) {
  Rig rig(PoolOf(16, /*max_batch_tokens=*/40));
  rig.Add(MakeRequest(1, 100, 5));
  rig.Plan();
  rig.scheduler.Cancel(1);
  EXPECT_EQ(rig.Serve(Again(MakeRequest(1, 100, 5), 2)), 2 * kB);
}

TEST(PrefixCacheTest, RequestsThatArriveTogetherComputeTheirPrefixOnce) {
  Rig rig(PoolOf(16));
  TokenRequest request = MakeRequest(0, 10 * kB + 3, 1);
  for (request.id = 0; request.id < 4; ++request.id) {
    request.prompt.back() = static_cast<TokenId>(request.id);
    rig.Add(request);
  }
  rig.Add(MakeRequest(9, 5, 1));
  rig.Step();
  EXPECT_EQ(rig.Output(9).ending, Ending::kLength) << "it need not wait";
  rig.Drain();
  EXPECT_EQ(rig.TokensPlanned(), 10 * kB + 4 * 3 + 5);
  EXPECT_EQ(rig.Output(3).tokens, SoloTokens(request, 1));
}

TEST(PrefixCacheTest, ChoicesShareTheirPromptsBlocks) {
  Rig rig(PoolOf(32));
  TokenRequest request = MakeRequest(1, 3 * kB + 2, 8);
  request.num_choices = 4;
  rig.Add(request);
  rig.Step();
  EXPECT_EQ(rig.stats().running_sequences, 4);
  EXPECT_EQ(rig.stats().active_blocks, 3 + 4);
  rig.Drain();
  EXPECT_EQ(rig.Output(1, 3).tokens, SoloTokens(request, 8, 3));
}

TEST(PrefixCacheTest, PromptLogprobsAreCompleteAndLeaveOneCopy) {
  Rig rig(PoolOf(16));
  TokenRequest request = MakeRequest(1, 3 * kB + 2, 2);
  rig.Serve(request);
  request.sampling.prompt_logprobs = 0;
  EXPECT_EQ(rig.Serve(Again(request, 2)), 0);
  EXPECT_EQ(rig.Output(2).prompt_logprobs.size(), 3 * kB + 1);
  EXPECT_EQ(rig.stats().cached_blocks, 3);
}

// In these, a sequence waits for some fifty steps.

TEST(LookupTest, IsNotRepeatedWhileAnotherComputesThePrompt) {
  Rig rig(PoolOf(100, /*max_batch_tokens=*/kB + 1));
  TokenRequest request = MakeRequest(1, 50 * kB + 2, 2);
  request.num_choices = 4;
  rig.Serve(request);
  EXPECT_EQ(rig.TokensPlanned(), 50 * kB + 4 * 3);
  EXPECT_LE(rig.totals().cache_lookups, 4 * 3);
}

TEST(LookupTest, IsNotRepeatedWhileThePoolLacksRoom) {
  Rig rig(PoolOf(12));
  rig.Serve(MakeRequest(1, 4 * kB, 1));
  rig.Add(MakeRequest(2, 3 * kB, 50));
  rig.Add(Again(MakeRequest(1, 10 * kB, 1), 3));
  rig.Drain();
  EXPECT_EQ(rig.Output(3).cached_tokens, 4 * kB);
  EXPECT_LE(rig.totals().cache_lookups, 2 + 2);
}

TEST(LookupTest, IsNotRepeatedBehindALongPrefill) {
  Rig rig(PoolOf(200, /*max_batch_tokens=*/kB));
  rig.Add(MakeRequest(1, 50 * kB, 1));
  rig.Add(MakeRequest(2, 50 * kB, 1));
  rig.Drain();
  EXPECT_LE(rig.totals().cache_lookups, 1 + 2);
}

TEST(LookupTest, AFollowerGoesOnWhenItsLeaderIsCancelled) {
  Rig rig(PoolOf(100, /*max_batch_tokens=*/kB));
  const TokenRequest request = MakeRequest(1, 50 * kB, 3);
  rig.Add(request);
  rig.Add(Again(request, 2));
  rig.Step();
  rig.scheduler.Cancel(1);
  rig.Drain();
  EXPECT_EQ(rig.Output(2).cached_tokens, 2 * kB);
  EXPECT_EQ(rig.Output(2).tokens, SoloTokens(request, 3));
}

TEST(LookupTest, AFollowerStartsWhereThePromptsPart) {
  Rig rig(PoolOf(100, /*max_batch_tokens=*/kB));
  rig.Add(MakeRequest(1, 50 * kB, 1));
  rig.Add(Again(MakeRequest(1, 5 * kB + 2, 1), 2));
  for (int step = 0; step < 6; ++step) rig.Step();
  EXPECT_EQ(rig.Output(2).ending, Ending::kLength);
  EXPECT_EQ(rig.Output(2).cached_tokens, 5 * kB);
}

TEST(LookupTest, OneThatLackedRoomStartsOnceAnotherHoldsItsPrefix) {
  Rig rig(PoolOf(16), "priority");
  rig.Add(MakeRequest(1, kB, 100));
  rig.Add(MakeRequest(2, 8 * kB + 1, 4));
  rig.Add(MakeRequest(3, 8 * kB + 1, 1));
  rig.Step();
  TokenRequest urgent = Again(MakeRequest(3, 8 * kB + 1, 50), 4);
  urgent.priority = -1;
  rig.Add(urgent);
  for (int step = 0; step < 20; ++step) rig.Step();
  EXPECT_EQ(rig.Output(4).ending, Ending::kNone);
  EXPECT_EQ(rig.Output(3).cached_tokens, 8 * kB);
}

TEST(WindowTest, ABranchBehindTheWindowIsAHitUntilItIsEvicted) {
  for (const int num_blocks : {32, 11}) {
    SchedulerConfig config = PoolOf(num_blocks, /*max_batch_tokens=*/kB);
    config.limits.cache_groups = {CacheSpec::Full(), CacheSpec::Window(2 * kB)};
    Rig rig(config);
    TokenRequest request = MakeRequest(1, 6 * kB, 20);
    rig.Serve(request);
    request.prompt.resize(3 * kB);
    request.prompt.resize(4 * kB, 7);
    EXPECT_EQ(rig.Serve(Again(request, 2)), num_blocks == 32 ? 3 * kB : 0);
  }
}

TEST(WindowTest, ARepeatNeedsOnlyTheLastWindow) {
  SchedulerConfig config = PoolOf(6, /*max_batch_tokens=*/kB);
  config.limits.cache_groups = {CacheSpec::Window(2 * kB)};
  Rig rig(config);
  rig.Serve(MakeRequest(1, 20 * kB + 1, 2));
  EXPECT_EQ(rig.Serve(Again(MakeRequest(1, 20 * kB + 1, 2), 2)), 20 * kB);
}

TEST(WindowTest, WindowGroupsHoldOnlyTheWindow) {
  constexpr int kWindow = 4 * kB;
  SchedulerConfig config = PoolOf(400);
  config.limits.cache_groups.assign(5, CacheSpec::Window(kWindow));
  config.limits.cache_groups.push_back(CacheSpec::Full());
  Rig rig(config);
  rig.Add(MakeRequest(1, 7 * kWindow, kWindow));
  int most = 0;
  while (rig.Step()) most = std::max(most, rig.stats().active_blocks);
  EXPECT_EQ(most, 8 * 4 + 5 * (4 + 1));
}

TEST(WindowTest, ThePoolLimitsOnlyWhatASequenceHolds) {
  SchedulerConfig config = PoolOf(13);
  config.limits.cache_groups = {CacheSpec::Full(), CacheSpec::Window(2 * kB)};
  EXPECT_EQ(config.limits.max_length(), 10 * kB);
  Rig rig(config);
  rig.Serve(MakeRequest(1, 9 * kB, kB));
}

}  // namespace
}  // namespace quire::scheduler
