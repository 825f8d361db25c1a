// Each call of CheckAll stands for one period, so these tests need no clock.

#include "common/process/thread_watch.h"

#include <future>
#include <thread>

#include "tests/support/status_matchers.h"

namespace quire {
namespace {

constexpr ThreadLimits kLimits = {.silence = 4 * kHeartbeatPeriod};

absl::Status AwaitFailure(const ThreadLimits& limits) {
  absl::Status status;
  for (int i = 0; i < 60'000 && status.ok(); ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    status = WatchedThread::CheckAll(limits);
  }
  return status;
}

TEST(ThreadWatchTest, ABlockedThreadIsFrozenUntilItBeatsOrEnds) {
  std::promise<WatchedThread*> started;
  std::promise<void> release;
  std::thread thread([&] {
    WatchedThread watched("sleeper");
    started.set_value(&watched);
    release.get_future().wait();
  });
  WatchedThread& watched = *started.get_future().get();
  EXPECT_TRUE(FailsWith(AwaitFailure(kLimits), "\"sleeper\" is frozen"));

  watched.Beat();
  for (int i = 0; i < 4; ++i) EXPECT_OK(WatchedThread::CheckAll(kLimits));
  EXPECT_TRUE(FailsWith(AwaitFailure(kLimits), "frozen"));
  release.set_value();
  thread.join();
  EXPECT_OK(WatchedThread::CheckAll(kLimits));
}

TEST(ThreadWatchTest, WorkNeedsNoBeatsUnlessItNeverEnds) {
  WatchedThread watched("worker");
  for (int i = 0; i < 20; ++i) {
    for (const std::clock_t began = std::clock();
         std::clock() < began + CLOCKS_PER_SEC / 500;) {
    }
    EXPECT_OK(WatchedThread::CheckAll(kLimits));
  }
  const ThreadLimits strict = {.silence = kLimits.silence,
                               .work = std::chrono::milliseconds(10)};
  EXPECT_TRUE(FailsWith(WatchedThread::CheckAll(strict), "stuck in a loop"));
  watched.Beat();
  EXPECT_OK(WatchedThread::CheckAll(strict));
}

}  // namespace
}  // namespace quire
