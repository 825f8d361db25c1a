// How constraints travel, and what becomes of a sequence whose mask is late.

#include <memory>

#include "tests/scheduler/core/rig.h"

namespace quire::scheduler {
namespace {

TokenRequest Constrained(RequestId id, int max_tokens, int num_choices = 1) {
  TokenRequest request = MakeRequest(id, 40, max_tokens);
  request.num_choices = num_choices;
  request.sampling.constraint = std::make_shared<Constraint>();
  return request;
}

// Commits the next step, with its first sequence's mask late.
void CommitLate(Rig& rig) {
  while (rig.Plan()) {
  }
  SlotResult& slot = rig.results.front().slots.at(0);
  slot = {
      .slot = slot.slot, .generation = slot.generation, .mask_is_late = true};
  rig.Commit();
}

void RunUntilStuck(Rig& rig) {
  while (rig.Step()) {
  }
}

TEST(ConstraintsTest, OneTravelsOnceAnEpochAndIsEndedByALaterPlan) {
  Rig rig(PoolOf(40));
  const TokenRequest request = Constrained(7, 20, 3);
  rig.Add(request);
  for (int i = 0; i < 5; ++i) rig.Step();
  rig.NewEpoch();
  rig.Drain();

  std::vector<uint64_t> epochs;
  for (const StepPlan& plan : rig.plans) {
    EXPECT_TRUE(plan.ended_constraints.empty());
    for (const NewConstraint& added : plan.new_constraints) {
      EXPECT_EQ(added, (NewConstraint{7, request.sampling.constraint}));
      epochs.push_back(plan.epoch);
    }
    for (const SlotStart& start : plan.starts) EXPECT_EQ(start.constraint, 7);
  }
  EXPECT_EQ(epochs, (std::vector<uint64_t>{1, 2}));

  rig.Add(MakeRequest(8, 3, 1));
  ASSERT_TRUE(rig.Plan());
  EXPECT_EQ(rig.plans.back().ended_constraints, std::vector<ConstraintId>{7});
  EXPECT_FALSE(rig.plans.back().starts.at(0).constraint);
}

TEST(ConstraintsTest, ALateMaskHoldsOnlyItsOwnRequestAndLosesNoToken) {
  for (const int steps_before : {0, 7, 8, 9}) {
    Rig rig(PoolOf(40));
    const TokenRequest request = Constrained(1, 30);
    rig.Add(request);
    rig.Add(MakeRequest(2, 5, 30));
    for (int i = 0; i < steps_before; ++i) rig.Step();
    CommitLate(rig);
    // Neither the submitter nor another choice's mask lets it go on.
    rig.scheduler.SetPaused(1, false);
    rig.scheduler.NoteMaskReady({1, 1});
    RunUntilStuck(rig);
    EXPECT_EQ(rig.Output(1).tokens.size(), steps_before);
    EXPECT_EQ(rig.Output(2).ending, Ending::kLength);

    rig.scheduler.SetPaused(1, true);
    rig.scheduler.NoteMaskReady({1, 0});
    EXPECT_FALSE(rig.Plan());
    rig.scheduler.SetPaused(1, false);
    rig.Drain();
    EXPECT_EQ(rig.Output(1).tokens, SoloTokens(request, 30));
    EXPECT_LE(rig.totals().recomputed_tokens, kBlockSize + 1);
  }
}

TEST(ConstraintsTest, NoMaskIsAwaitedOfAnEpochOrAChoiceThatHasEnded) {
  for (const bool new_epoch : {false, true}) {
    Rig rig(PoolOf(40));
    const TokenRequest request = Constrained(1, 30, 2);
    rig.Add(request);
    CommitLate(rig);
    RunUntilStuck(rig);
    if (new_epoch) {
      rig.NewEpoch();
    } else {
      rig.scheduler.Stop(1, 0);
    }
    rig.Drain();
    EXPECT_EQ(rig.Output(1, 1).tokens, SoloTokens(request, 30, 1));
  }
}

TEST(ConstraintsTest, AStopTokenThatAMaskForcesEndsBeforeMinTokens) {
  Rig rig(PoolOf(40));
  TokenRequest request = Constrained(1, 30);
  request.sampling.min_tokens = 10;
  request.sampling.stop_tokens = {SoloTokens(request, 1)[0]};
  rig.Add(request);
  rig.Drain();
  EXPECT_EQ(rig.Output(1).ending, Ending::kStopToken);
  EXPECT_EQ(rig.Output(1).tokens.size(), 1);
}

TEST(ConstraintsTest, AnErrorMayBeTheRequestsFault) {
  Rig rig(PoolOf(40));
  rig.Add(Constrained(1, 30));
  ASSERT_TRUE(rig.Plan());
  rig.results.front().slots.at(0).error = "no token";
  rig.results.front().slots.at(0).request_at_fault = true;
  rig.Drain();
  EXPECT_EQ(rig.Output(1).error, absl::InvalidArgumentError("no token"));
}

}  // namespace
}  // namespace quire::scheduler
