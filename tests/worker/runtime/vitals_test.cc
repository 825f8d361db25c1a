#include "worker/runtime/vitals.h"

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "gtest/gtest.h"

namespace quire::worker {
namespace {

struct FakeLifeline : Lifeline {
  bool HasEnded() override { return ended; }
  void Cut() override { ended = true; }
  void AskToLeave() override { ++requests_to_leave; }

  std::atomic<bool> ended = false;
  int requests_to_leave = 0;
};

class VitalsTest : public testing::Test {
 protected:
  void Serve() {
    vitals_.Reach(WorkerStage::kLoaded);
    vitals_.EnterEpoch(lifeline_);
    vitals_.Reach(WorkerStage::kServing);
  }

  static bool Await(const std::atomic<bool>& flag) {
    for (int i = 0; i < 60'000 && !flag; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return flag;
  }

  const std::shared_ptr<FakeLifeline> lifeline_ =
      std::make_shared<FakeLifeline>();
  std::atomic<bool> gave_up_ = false;
  Vitals vitals_{0, -1, [this] { gave_up_ = true; }};
};

TEST_F(VitalsTest, AStepPastTheTimeoutFailsProbesAndThenEndsTheProcess) {
  vitals_.SetTimeouts(0.01, 0.02);
  Serve();
  vitals_.SetStepping(true);
  ASSERT_TRUE(Await(lifeline_->ended));
  EXPECT_FALSE(vitals_.healthy());
  EXPECT_FALSE(vitals_.ready());
  EXPECT_TRUE(Await(gave_up_));
}

TEST_F(VitalsTest, ARankThatTheEpochsEndFreesIsNoCulprit) {
  Serve();
  vitals_.SetStepping(true);
  // The rank has an hour to come back. Setting that wakes the watching thread.
  for (int i = 0; i < 60'000 && !lifeline_->ended; ++i) {
    vitals_.SetTimeouts(0.01, 3600);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  ASSERT_TRUE(lifeline_->ended);
  vitals_.ExitEpoch();
  EXPECT_TRUE(vitals_.healthy());
  EXPECT_TRUE(vitals_.ready());
  EXPECT_FALSE(gave_up_);
}

TEST_F(VitalsTest, OnlyARankThatServesWaitsToBeReleased) {
  Serve();
  EXPECT_TRUE(vitals_.Leave());
  EXPECT_FALSE(vitals_.ready());
  vitals_.ExitEpoch();
  EXPECT_FALSE(vitals_.Leave());
  EXPECT_EQ(lifeline_->requests_to_leave, 1);
}

}  // namespace
}  // namespace quire::worker
