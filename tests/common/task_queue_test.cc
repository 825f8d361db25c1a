#include "common/task_queue.h"

#include <functional>
#include <latch>
#include <string>

#include "gtest/gtest.h"

namespace quire {
namespace {

constexpr size_t kLarge = size_t{1} << 20;

// Holds the queue's thread until Drain, and records the order of the tasks, a
// letter for each.
class TaskQueueTest : public testing::Test {
 protected:
  TaskQueueTest() {
    queue_.Post([this](const absl::Status&) {
      held_.count_down();
      released_.wait();
    });
    held_.wait();
  }

  // Only a task may call this once Drain has been called.
  void Post(ClientId client, size_t bytes, char name, int count = 1,
            const std::function<void()>& then = {}) {
    unfinished_ += count;
    for (int i = 0; i < count; ++i) {
      queue_.Post(client, bytes, [this, name, then](const absl::Status&) {
        order_ += name;
        if (then) then();
        if (--unfinished_ == 0) done_.count_down();
      });
    }
  }

  std::string Drain() {
    released_.count_down();
    done_.wait();
    return order_;
  }

  // Posts `count` tasks, each from a new connection once the last has run.
  void PostChain(ClientId client, size_t bytes, char name, int count) {
    if (count == 0) return;
    Post(client, bytes, name, 1, [=, this] {
      PostChain({client.tenant, client.connection + 1}, bytes, name, count - 1);
    });
  }

 private:
  std::latch held_{1};
  std::latch released_{1};
  std::latch done_{1};
  int unfinished_ = 0;
  std::string order_;
  TaskQueue queue_;
};

TEST_F(TaskQueueTest, KeepsAConnectionsOrder) {
  Post({1, 1}, kLarge, 'a');
  Post({1, 1}, 0, 'b');
  Post({1, 1}, 100, 'c');
  EXPECT_EQ(Drain(), "abc");
}

TEST_F(TaskQueueTest, ABacklogDelaysOthersByOneTask) {
  Post({1, 1}, kLarge, 'a', 1000);
  Post({1, 2}, kLarge, 'b');
  EXPECT_EQ(Drain().substr(0, 3), "aba");
}

TEST_F(TaskQueueTest, ALatecomerIsOwedNothing) {
  Post({1, 1}, 100, 'a', 5);
  Post({1, 1}, 100, 'a', 1, [this] { Post({2, 2}, 100, 'b', 3); });
  Post({1, 1}, 100, 'a', 3);
  EXPECT_EQ(Drain(), "aaaaaaababab");
}

TEST_F(TaskQueueTest, SharesBytesAndNotTasks) {
  Post({1, 1}, 300, 'a', 3);
  Post({1, 2}, 101, 'b', 8);
  EXPECT_EQ(Drain(), "bbabbbabbba");
}

TEST_F(TaskQueueTest, MoreConnectionsGainATenantNothing) {
  for (ConnectionId i = 0; i < 1000; ++i) Post({1, i}, 100, 'a');
  Post({2, 1000}, 100, 'b', 3);
  EXPECT_EQ(Drain().substr(0, 7), "abababa");
}

TEST_F(TaskQueueTest, ASmallTaskPassesItsTenantsLargeOne) {
  Post({1, 1}, kLarge, 'L');
  Post({2, 2}, 1000, 'b', 3);
  Post({1, 3}, 10, 's');
  EXPECT_EQ(Drain(), "sbbbL");
}

TEST_F(TaskQueueTest, NewcomersCannotStarveALargeTask) {
  Post({1, 0}, 1050, 'L');
  PostChain({1, 1}, 100, 's', 100);
  EXPECT_EQ(Drain().find('L'), 10);
}

TEST_F(TaskQueueTest, NorCanTasksOfNoSize) {
  Post({1, 0}, 10, 'L');
  PostChain({2, 1}, 0, 's', 100);
  EXPECT_LE(Drain().find('L'), 10);
}

TEST(ClosedTaskQueueTest, RefusesTasks) {
  TaskQueue queue;
  queue.Close();
  absl::Status given;
  queue.Post([&given](const absl::Status& status) { given = status; });
  EXPECT_EQ(given, ShuttingDown());
}

}  // namespace
}  // namespace quire
