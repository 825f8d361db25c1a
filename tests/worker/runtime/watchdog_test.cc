#include "worker/runtime/watchdog.h"

#include <atomic>
#include <chrono>
#include <memory>
#include <thread>

#include "gtest/gtest.h"

namespace quire::worker {
namespace {

struct FakeStream : StreamControl {
  bool HasEnded() override { return ended; }
  void Cut() override { ended = true; }
  void AskToLeave() override { ++requests_to_leave; }

  std::atomic<bool> ended = false;
  int requests_to_leave = 0;
};

class WatchdogTest : public testing::Test {
 protected:
  void Serve() {
    watchdog_.Reach(WorkerStage::kLoaded);
    watchdog_.EnterEpoch(stream_);
    watchdog_.Reach(WorkerStage::kServing);
  }

  static bool Await(const std::atomic<bool>& flag) {
    for (int i = 0; i < 60'000 && !flag; ++i) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return flag;
  }

  const std::shared_ptr<FakeStream> stream_ = std::make_shared<FakeStream>();
  std::atomic<bool> gave_up_ = false;
  Watchdog watchdog_{0, -1, [this] { gave_up_ = true; }};
};

TEST_F(WatchdogTest, AStepPastTheTimeoutFailsProbesAndThenEndsTheProcess) {
  watchdog_.SetTimeouts(0.01, 0.02);
  Serve();
  watchdog_.SetStepping(true);
  ASSERT_TRUE(Await(stream_->ended));
  EXPECT_FALSE(watchdog_.healthy());
  EXPECT_FALSE(watchdog_.ready());
  EXPECT_TRUE(Await(gave_up_));
}

TEST_F(WatchdogTest, ARankThatTheEpochsEndFreesIsNoCulprit) {
  Serve();
  watchdog_.SetStepping(true);
  // The rank has an hour to come back. Setting that wakes the watching thread.
  for (int i = 0; i < 60'000 && !stream_->ended; ++i) {
    watchdog_.SetTimeouts(0.01, 3600);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  ASSERT_TRUE(stream_->ended);
  watchdog_.ExitEpoch();
  EXPECT_TRUE(watchdog_.healthy());
  EXPECT_TRUE(watchdog_.ready());
  EXPECT_FALSE(gave_up_);
}

TEST_F(WatchdogTest, OnlyARankThatServesWaitsToBeReleased) {
  Serve();
  EXPECT_TRUE(watchdog_.Leave());
  EXPECT_FALSE(watchdog_.ready());
  watchdog_.ExitEpoch();
  EXPECT_FALSE(watchdog_.Leave());
  EXPECT_EQ(stream_->requests_to_leave, 1);
}

}  // namespace
}  // namespace quire::worker
