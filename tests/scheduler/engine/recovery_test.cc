#include <algorithm>
#include <chrono>
#include <thread>

#include "gtest/gtest.h"
#include "scheduler/engine/outage.h"
#include "tests/scheduler/engine/engine_fixture.h"

namespace quire::scheduler {
namespace {

namespace pb = worker_protocol;
using absl::StatusCode;
using EpochTest = EngineFixture;

TEST_F(EpochTest, AStreamOutlivesEveryKindOfFault) {
  StartServing();
  const TokenRequest request = MakeRequest(1, 20, 12);
  ASSERT_OK(engine->Submit(request));
  const auto serve_until = [this](size_t num_tokens) {
    ServeSteps(2);
    Await([&] { return Output(1).tokens.size() == num_tokens; });
  };

  serve_until(2);
  ranks[1].reset();
  ExpectEpochToEnd("rank 1: its stream ended");
  FormGroup();

  serve_until(4);
  pb::WorkerMessage failure;
  failure.mutable_failure()->set_message("out of memory");
  ranks[1]->Send(failure);
  ExpectEpochToEnd("rank 1: out of memory");
  FormGroup();

  serve_until(6);
  StepResult malformed = RunStep();
  malformed.slots[0].tokens[0] = -1;
  ranks[0]->SendResult(malformed);
  ExpectEpochToEnd("malformed result");
  FormGroup();

  ranks[0]->SendResult(malformed);  // Now of an old epoch, and so dropped.
  serve_until(8);
  ranks[1]->SendResult(RunStep());
  ExpectEpochToEnd("out of turn");
  FormGroup();

  ServeSteps(4);
  EXPECT_EQ(AwaitEnding(1).tokens, SoloTokens(request, 12));
  EXPECT_EQ(engine->GetStatus().recoveries, 4);
}

TEST_F(EpochTest, AStepPastTheTimeoutEndsTheEpochButIdlenessDoesNot) {
  options.flags.step_timeout_seconds = 0.05;
  StartServing();
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_TRUE(engine->GetStatus().ready);
  ASSERT_OK(engine->Submit(MakeRequest(1, 5, 5)));
  ExpectEpochToEnd("--step-timeout");
  EXPECT_OK(engine->Submit(MakeRequest(2, 5, 5)));
  Await([this] { return engine->GetStatus().stats.waiting_sequences == 2; });
  EXPECT_EQ(engine->GetStatus().stats.active_blocks, 0);
}

TEST_F(EpochTest, RequestsFailWhileWorkersStayAway) {
  options.flags.outage_timeout_seconds = 0.05;
  StartServing();
  ASSERT_OK(engine->Submit(MakeRequest(1, 5, 5)));
  ranks[0].reset();
  ExpectEpochToEnd("rank 0");
  EXPECT_EQ(AwaitEnding(1).error.code(), StatusCode::kUnavailable);
  EXPECT_TRUE(FailsWith(engine->Submit(MakeRequest(2, 5, 5)), "were lost"));
  FormGroup();
  ASSERT_OK(engine->Submit(MakeRequest(3, 5, 1)));
  ServeSteps(1);
  EXPECT_EQ(AwaitEnding(3).ending, Ending::kLength);
}

TEST_F(EpochTest, WorkersThatReturnOnlyToCrashDoNotHoldRequestsForEver) {
  // Too many for the core to blame one by one before the timeout.
  constexpr RequestId kRequests = 2000;
  options.flags.outage_timeout_seconds = 0.3;
  StartServing();
  for (RequestId id = 1; id <= kRequests; ++id) {
    ASSERT_OK(engine->Submit(MakeRequest(id, 5, 5)));
  }
  for (int i = 0; i < 1000 && Output(kRequests).ending == Ending::kNone; ++i) {
    ranks[0].reset();
    ExpectEpochToEnd("rank 0");
    FormGroup();
  }
  EXPECT_EQ(Output(kRequests).error.code(), StatusCode::kUnavailable);
}

TEST_F(EpochTest, OnlyTheRequestThatCrashesAWorkerIsFailed) {
  const TokenRequest poison = MakeRequest(2, 6, 9);
  const TokenRequest innocents[] = {MakeRequest(1, 5, 9), MakeRequest(3, 7, 9)};
  StartServing();
  // With the group away, all three get into the next epoch's first step.
  ranks[1].reset();
  ExpectEpochToEnd("rank 1");
  for (const TokenRequest& request : {innocents[0], poison, innocents[1]}) {
    ASSERT_OK(engine->Submit(request));
  }
  Await([this] { return engine->GetStatus().stats.waiting_sequences == 3; });

  int crashes = 0;
  std::thread workers([&] {
    FormGroup();
    while (const std::optional<StepPlan> plan = ranks[0]->NextPlan()) {
      if (std::none_of(plan->starts.begin(), plan->starts.end(),
                       [&](const SlotStart& start) {
                         return start.tokens == poison.prompt;
                       })) {
        ranks[0]->SendResult(model->Run(*plan));
        continue;
      }
      if (++crashes > Outage::kMaxConsecutiveLosses) return;
      ranks[0].reset();
      ExpectEpochToEnd("rank 0");
      FormGroup();
    }
  });
  const ChoiceOutput failed = AwaitEnding(poison.id);
  for (const TokenRequest& request : innocents) {
    EXPECT_EQ(AwaitEnding(request.id).tokens, SoloTokens(request, 9));
  }
  EXPECT_OK(engine->Submit(MakeRequest(4, 5, 1)));
  EXPECT_EQ(AwaitEnding(4).ending, Ending::kLength);
  engine->Shutdown();
  workers.join();
  EXPECT_EQ(failed.ending, Ending::kFailed);
  EXPECT_EQ(crashes, 4);
}

TEST_F(EpochTest, ALeavingRankServesUntilNoRequestRuns) {
  options.release_quiet_seconds = 0;
  StartServing();
  const TokenRequest request = MakeRequest(1, 5, 20);
  ASSERT_OK(engine->Submit(request));
  ServeSteps(1);
  ranks[1]->SendLeaving();
  ServeSteps(19);
  EXPECT_EQ(AwaitEnding(1).tokens, SoloTokens(request, 20));
  EXPECT_OK(ranks[1]->AwaitClose());
  EXPECT_EQ(ranks[0]->AwaitClose().code(), StatusCode::kUnavailable);
}

TEST_F(EpochTest, ALeavingRankIsReleasedAtTheDrainTimeoutAndTheStreamGoesOn) {
  options.flags.drain_timeout_seconds = 0.05;
  StartServing();
  const TokenRequest request = MakeRequest(1, 5, 6);
  ASSERT_OK(engine->Submit(request));
  ServeSteps(2);
  Await([this] { return Output(1).tokens.size() == 2; });
  ranks[0]->SendLeaving();
  EXPECT_OK(ranks[0]->AwaitClose());
  ranks[0].reset();
  ExpectEpochToEnd("told to stop");
  FormGroup();
  ServeSteps(4);
  EXPECT_EQ(AwaitEnding(1).tokens, SoloTokens(request, 6));
}

TEST(OutageTest, EachReturnStartsTheWaitAfreshUntilTooManyAreFruitless) {
  constexpr std::chrono::seconds kAway(9);
  Outage outage(10);
  Time now;
  const auto crash_and_return = [&] {
    outage.NoteLoss(now);
    outage.Check(now += kAway);
    const absl::StatusCode code = outage.error().code();
    outage.NoteReturn();
    return code;
  };
  for (int round = 0; round < 2; ++round) {
    outage.NoteProgress();
    for (int i = 0; i < Outage::kMaxConsecutiveLosses; ++i) {
      EXPECT_EQ(crash_and_return(), StatusCode::kOk);
    }
    EXPECT_EQ(crash_and_return(), StatusCode::kUnavailable);
  }
}

}  // namespace
}  // namespace quire::scheduler
