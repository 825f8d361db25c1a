#include "scheduler/core/scheduler.h"

#include <functional>
#include <limits>
#include <numeric>
#include <vector>

#include "gtest/gtest.h"
#include "scheduler/core/block_pool.h"
#include "tests/scheduler/core/rig.h"

namespace quire::scheduler {
namespace {

constexpr int kNoLimit = std::numeric_limits<int32_t>::max();

// A pool of 128 tokens.
SchedulerConfig Config(int max_batch_tokens = 64) {
  return PoolOf(8, max_batch_tokens);
}

void StepUntilPreemption(Rig* rig) {
  while (rig->totals().preemptions == 0) ASSERT_TRUE(rig->Step());
}

TEST(BlockPoolTest, HandsOutRecentlyFreedThenLowestIds) {
  BlockPool pool(kNoLimit);
  for (BlockId id = 0; id < 4; ++id) EXPECT_EQ(pool.Allocate(0), id);
  pool.Release(0);
  pool.Release(2);
  EXPECT_EQ(pool.count(BlockState::kFree), kNoLimit - 2);
  for (const BlockId id : {2, 0, 4}) EXPECT_EQ(pool.Allocate(0), id);
}

TEST(BlockPoolTest, FreesABlockWithItsLastReference) {
  BlockPool pool(1);
  const BlockId block = pool.Allocate(0);
  pool.Retain(block);
  pool.Release(block);
  EXPECT_EQ(pool.count(BlockState::kFree), 0);
  pool.Release(block);
  EXPECT_EQ(pool.count(BlockState::kFree), 1);
}

TEST(DraftsTest, TheyTakeSpareBudgetAndNeverPassTheLengthLimit) {
  SchedulerConfig config = Config(/*max_batch_tokens=*/10);
  config.limits.max_drafts = 4;
  Rig rig(config);
  rig.Add(MakeRequest(1, 3, 3));
  rig.Add(MakeRequest(2, 4, 50));
  rig.Add(MakeRequest(3, 20, 1));
  ASSERT_TRUE(rig.Plan());
  // Prompts come first, and the third takes all that is left.
  EXPECT_EQ(rig.plans[0].chunks,
            (std::vector<Chunk>{{0, 3}, {1, 4}, {2, 3, Yield::kNothing}}));

  Rig alone(config);
  alone.Add(MakeRequest(1, 3, 3));
  alone.Add(MakeRequest(2, 4, 50));
  ASSERT_TRUE(alone.Plan());
  EXPECT_EQ(alone.plans[0].chunks,
            (std::vector<Chunk>{{0, 3, Yield::kTokens, 2},
                                {1, 4, Yield::kTokens, 1}}));

  StepResult result = alone.results.front();
  result.slots[1].tokens.resize(3);
  EXPECT_TRUE(
      FailsWith(alone.scheduler.Commit(result), "3 tokens instead of 2"));
  alone.Drain();
  EXPECT_EQ(alone.Output(2).tokens, SoloTokens(MakeRequest(2, 4, 50), 50));
  EXPECT_EQ(alone.totals().generated_tokens, 53);
}

TEST(CheckRequestTest, RefusesWhatCanNeverRun) {
  StepLimits limits = Config().limits;
  const auto check = [&](const TokenRequest& request) {
    return CheckRequest(request, limits);
  };
  EXPECT_OK(check(MakeRequest(1, 127, kNoLimit)));
  EXPECT_TRUE(FailsWith(check(MakeRequest(1, 128, 1)), "KV pool of 128"));
  EXPECT_TRUE(FailsWith(check(MakeRequest(1, 200, 1)), "200 tokens"));
  EXPECT_TRUE(FailsWith(check(MakeRequest(1, 1000, 1)), "context of 1000"));
  EXPECT_TRUE(FailsWith(check(MakeRequest(1, 0, 1)), "no tokens"));
  EXPECT_TRUE(FailsWith(check(MakeRequest(1, 1, 0)), "max_tokens is 0"));
  EXPECT_TRUE(FailsWith(check({.prompt = {1}, .num_choices = 0}), "n is 0"));
  EXPECT_TRUE(FailsWith(check({.prompt = {-1}}), "id -1"));
  EXPECT_TRUE(FailsWith(check({.prompt = {kFakeVocabSize}}), "id 100"));
  limits.cache_groups.assign(3, CacheSpec::Full());
  EXPECT_TRUE(FailsWith(check(MakeRequest(1, 32, 1)), "KV pool of 32"));
}

TEST(PlanTest, KeepsTwoStepsInFlightAndNoneBeyondMaxTokens) {
  Rig rig(Config());
  rig.Add(MakeRequest(1, 5, 3));
  EXPECT_TRUE(rig.Plan());
  EXPECT_TRUE(rig.Plan());
  EXPECT_FALSE(rig.Plan());
  rig.Drain();
  EXPECT_EQ(rig.plans.size(), 3);
  EXPECT_EQ(rig.Output(1).ending, Ending::kLength);
}

TEST(PlanTest, AdmitsOnlyWithRoomForEveryoneToGrow) {
  for (const int margin : {0, 16}) {
    SchedulerConfig config = Config(/*max_batch_tokens=*/200);
    config.admission_margin = margin;
    Rig rig(config);
    rig.Add(MakeRequest(1, 60, 40));
    rig.Add(MakeRequest(2, 60, 40));
    rig.Drain();
    EXPECT_EQ(rig.plans[0].starts.size(), margin == 0 ? 2 : 1);
    EXPECT_EQ(rig.totals().preemptions, margin == 0 ? 1 : 0);
  }
}

TEST(PreemptionTest, TakesTheYoungestAndKeepsItsPromptBoundary) {
  Rig rig(Config());
  rig.Add(MakeRequest(1, 40, 80));
  rig.Add(MakeRequest(2, 30, 80));
  rig.Drain();
  std::vector<SlotStart> starts;
  for (const StepPlan& plan : rig.plans) {
    starts.insert(starts.end(), plan.starts.begin(), plan.starts.end());
  }
  ASSERT_EQ(starts.size(), 3);
  EXPECT_EQ(starts[2].sampling, starts[1].sampling);
  EXPECT_EQ(starts[2].prompt_length, 30);
  EXPECT_GT(starts[2].tokens.size(), 30);
}

TEST(PreemptionTest, WaitsForBlocksThatAreAboutToComeBack) {
  SchedulerConfig config = Config(/*max_batch_tokens=*/200);
  config.admission_margin = 0;
  Rig rig(config);
  rig.Add(MakeRequest(1, 64, 9));
  rig.Add(MakeRequest(2, 64, 1));
  rig.Drain();
  EXPECT_EQ(rig.plans[0].starts.size(), 2);
  EXPECT_EQ(rig.totals().preemptions, 0);
}

TEST(PreemptionTest, FourRequestsTooBigTogetherEqualTheirSoloRuns) {
  Rig rig(Config());
  for (RequestId id = 0; id < 4; ++id) rig.Add(MakeRequest(id, 40, 80));
  rig.Drain();
  EXPECT_GT(rig.totals().preemptions, 0);
  EXPECT_EQ(rig.totals().prompt_tokens, 4 * 40);
  EXPECT_EQ(rig.totals().generated_tokens, 4 * 80);
  for (RequestId id = 0; id < 4; ++id) {
    EXPECT_EQ(rig.Output(id).tokens, SoloTokens(MakeRequest(id, 40, 80), 80));
  }
}

TEST(EndingTest, OutputIsCappedByThePoolAndTheContext) {
  for (const int max_model_len : {1000, 110}) {
    SchedulerConfig config = Config();
    config.limits.max_model_len = max_model_len;
    Rig rig(config);
    rig.Add(MakeRequest(1, 100, kNoLimit));
    rig.Drain();
    EXPECT_EQ(rig.Output(1).ending, Ending::kLength);
    EXPECT_EQ(rig.Output(1).tokens.size(), max_model_len == 110 ? 10 : 28);
  }
}

TEST(EndingTest, AStopTokenCountsOnlyAfterMinTokens) {
  for (const int min_tokens : {0, 3}) {
    Rig rig(Config());
    TokenRequest request = MakeRequest(1, 5, 4);
    request.sampling.min_tokens = min_tokens;
    request.sampling.stop_tokens.resize(kFakeVocabSize);
    std::iota(request.sampling.stop_tokens.rbegin(),
              request.sampling.stop_tokens.rend(), 0);
    rig.Add(request);
    rig.Drain();
    EXPECT_EQ(rig.Output(1).ending, Ending::kStopToken);
    EXPECT_EQ(rig.Output(1).tokens, SoloTokens(request, min_tokens + 1));
  }
}

TEST(EndingTest, CancellingInAnyStateLeavesNoBlockActive) {
  // Request 2 is queued, mid-prefill, decoding and preempted.
  const std::function<void(Rig*)> advances[] = {
      [](Rig*) {}, [](Rig* rig) { rig->Plan(); },
      [](Rig* rig) {
        while (rig->Output(2).tokens.empty()) ASSERT_TRUE(rig->Step());
      },
      StepUntilPreemption};
  for (const auto& advance : advances) {
    Rig rig(Config());
    rig.Add(MakeRequest(1, 40, 80));
    rig.Add(MakeRequest(2, 40, 80));
    advance(&rig);
    rig.scheduler.Cancel(2);
    rig.scheduler.Cancel(2);
    EXPECT_EQ(rig.Output(2).ending, Ending::kCancelled);
    rig.Drain();
    EXPECT_EQ(rig.Output(1).tokens, SoloTokens(MakeRequest(1, 40, 80), 80));
    EXPECT_EQ(rig.totals().cancelled_sequences, 1);
  }
}

TEST(EndingTest, FiveFinishedAndFiveCancelledCountAsTen) {
  Rig rig(Config());
  for (RequestId id = 0; id < 10; ++id) rig.Add(MakeRequest(id, 3, 8));
  rig.Step();
  for (RequestId id = 0; id < 10; id += 2) rig.scheduler.Cancel(id);
  rig.Drain();
  for (RequestId id = 0; id < 10; ++id) rig.scheduler.Cancel(id);
  EXPECT_EQ(rig.totals().finished_sequences, 5);
  EXPECT_EQ(rig.totals().cancelled_sequences, 5);
}

TEST(EndingTest, StopEndsOneChoiceAndChoicesDiffer) {
  Rig rig(Config());
  TokenRequest request = MakeRequest(1, 3, 8);
  request.num_choices = 3;
  rig.Add(request);
  rig.Step();
  for (const int choice : {1, 1, -1, 3}) rig.scheduler.Stop(1, choice);
  rig.Drain();
  EXPECT_EQ(rig.Output(1, 1).ending, Ending::kStopped);
  EXPECT_EQ(rig.Output(1, 1).tokens.size(), 1);
  EXPECT_EQ(rig.Output(1, 2).tokens, SoloTokens(request, 8, 2));
  EXPECT_NE(rig.Output(1, 0).tokens, rig.Output(1, 2).tokens);
  EXPECT_EQ(rig.totals().finished_sequences, 3);
}

TEST(EndingTest, AWorkersErrorFailsThatSequenceAlone) {
  Rig rig(Config());
  rig.Add(MakeRequest(1, 3, 8));
  rig.Add(MakeRequest(2, 3, 8));
  rig.Plan();
  rig.results[0].slots[0].tokens.clear();
  rig.results[0].slots[0].error = "logits are not finite";
  rig.Drain();
  EXPECT_EQ(rig.Output(1).ending, Ending::kFailed);
  EXPECT_TRUE(FailsWith(rig.Output(1).error, "not finite"));
  EXPECT_EQ(rig.Output(2).ending, Ending::kLength);
  EXPECT_EQ(rig.totals().failed_sequences, 1);
}

// Loses the workers whenever a step holds the request with this seed.
void DrainWithPoison(Rig* rig, uint64_t seed) {
  for (int i = 0; i < 1000 && !rig->scheduler.idle(); ++i) {
    if (!rig->Plan()) {
      rig->Commit();
    } else if (rig->model.Ran(rig->plans.back(), seed)) {
      rig->NewEpoch();
    }
  }
}

TEST(RecoveryTest, OnlyTheRequestThatCrashesWorkersFails) {
  Rig rig(PoolOf(32));
  for (RequestId id = 0; id < 4; ++id) rig.Add(MakeRequest(id, 10, 20));
  DrainWithPoison(&rig, 2);
  EXPECT_TRUE(FailsWith(rig.Output(2).error, "lost 4 times"));
  EXPECT_EQ(rig.epoch, 1 + kCrashesToFail);
  for (const RequestId id : {0, 1, 3}) {
    EXPECT_EQ(rig.Output(id).tokens, SoloTokens(MakeRequest(id, 10, 20), 20));
  }
}

TEST(RecoveryTest, CrashesWithProgressBetweenThemFailNobody) {
  Rig rig(PoolOf(32));
  rig.Add(MakeRequest(1, 10, 20));
  for (int crash = 0; crash < 10; ++crash) {
    rig.Step();
    rig.NewEpoch();
    rig.Commit();
  }
  rig.Drain();
  EXPECT_EQ(rig.Output(1).tokens, SoloTokens(MakeRequest(1, 10, 20), 20));
  EXPECT_EQ(rig.totals().stale_results, 10);
  // Each time, the prompt and all the output so far.
  EXPECT_EQ(rig.totals().recomputed_tokens, 10 * 10 + 55);
}

TEST(StatsTest, CountsRequestsFillAndQueueTime) {
  SchedulerConfig config = PoolOf(32);
  config.limits.max_seqs = 2;
  Rig rig(config);
  TokenRequest request = MakeRequest(1, 4, 2);
  request.num_choices = 3;
  rig.Add(request);
  rig.scheduler.SetTime(3);
  rig.Plan();
  rig.Add(MakeRequest(2, 4, 2));
  EXPECT_EQ(rig.stats().running_requests, 1);
  EXPECT_EQ(rig.stats().waiting_requests, 1);
  EXPECT_DOUBLE_EQ(rig.stats().active_fill, 4.0 / kBlockSize);
  rig.scheduler.SetTime(5);
  rig.Drain();
  EXPECT_EQ(rig.Output(1).queue_seconds, 3);
  EXPECT_EQ(rig.Output(2).queue_seconds, 2);
}

TEST(CommitTest, AMalformedResultIsAnErrorAndChangesNothing) {
  Rig rig(Config());
  rig.Add(MakeRequest(1, 3, 1));
  TokenRequest request = MakeRequest(2, 5, 1);
  request.sampling.logprobs = request.sampling.prompt_logprobs = 1;
  rig.Add(request);
  rig.Plan();
  using R = StepResult;
  const std::function<void(R&)> faults[] = {
      [](R& r) { ++r.epoch; },
      [](R& r) { ++r.step; },
      [](R& r) { r.slots.pop_back(); },
      [](R& r) { r.slots.push_back(r.slots[0]); },
      [](R& r) { r.slots[1].slot = -1; },
      [](R& r) { r.slots[1].slot = 5; },
      [](R& r) { r.slots[1].slot = 8; },
      [](R& r) { ++r.slots[1].generation; },
      [](R& r) { r.slots[1].tokens = {}; },
      [](R& r) { r.slots[1].tokens.push_back(1); },
      [](R& r) { r.slots[1].tokens = {kFakeVocabSize}; },
      [](R& r) { r.slots[1].logprobs = {}; },
      [](R& r) { r.slots[1].logprobs[0].top.resize(2); },
      [](R& r) {
        r.slots[1].prompt_logprobs[0].top.push_back({-1, 0});
      },
      [](R& r) { r.slots[1].prompt_logprobs.pop_back(); },
      [](R& r) { r.slots[1].prompt_logprobs.emplace_back(); },
      [](R& r) { r.slots[1].prompt_logprobs_start = 0; },
      [](R& r) { r.slots[1].prompt_logprobs_start = kNoLimit; },
      [](R& r) { r.slots[0].prompt_logprobs.emplace_back(); }};
  const StepResult good = rig.results[0];
  for (const auto& fault : faults) {
    StepResult result = good;
    fault(result);
    EXPECT_FALSE(rig.scheduler.Commit(result).ok()) << &fault - faults;
    EXPECT_TRUE(rig.scheduler.TakeOutputs().empty());
  }
  rig.Drain();
  EXPECT_EQ(rig.Output(2).tokens, SoloTokens(request, 1));
  EXPECT_FALSE(rig.scheduler.Commit(good).ok());
}

TEST(CommitTest, WaitingForWantOfWorkIsNotIdleTime) {
  Rig rig(Config());
  for (const RequestId id : {1, 2}) {
    rig.Add(MakeRequest(id, 3, 2));
    while (rig.Plan()) {
      rig.results.back().idle_micros = 1'000'000;
      rig.results.back().busy_micros = 2'000'000;
    }
    rig.Drain();
  }
  EXPECT_DOUBLE_EQ(rig.totals().worker_idle_seconds, 2);
  EXPECT_DOUBLE_EQ(rig.totals().worker_busy_seconds, 8);
}

}  // namespace
}  // namespace quire::scheduler
