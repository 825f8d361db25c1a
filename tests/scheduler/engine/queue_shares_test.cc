#include "scheduler/engine/queue_shares.h"

#include <optional>
#include <random>
#include <vector>

#include "gmock/gmock.h"

namespace quire::scheduler {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Optional;
using testing::UnorderedElementsAre;

// Requests are numbered from 1, in the order of their acceptance.
class Queue {
 public:
  explicit Queue(int64_t capacity) : shares(capacity) {}

  // Returns the requests that were displaced, or nothing for a refusal.
  std::optional<std::vector<RequestId>> Offer(ClientId client, int size = 1) {
    auto displaced = shares.FindRoom(client, size);
    if (!displaced) return displaced;
    for (const RequestId id : *displaced) shares.Displace(id);
    shares.Add(++last_id, client, size);
    return displaced;
  }

  // Offers until a refusal, and returns how many were accepted.
  int Fill(ClientId client, bool start = false) {
    int accepted = 0;
    for (; accepted < 1000 && Offer(client); ++accepted) {
      if (start) shares.Start(last_id);
    }
    return accepted;
  }

  QueueShares shares;
  RequestId last_id = 0;
};

TEST(QueueSharesTest, ALoneClientFillsItAndGivesUpItsNewest) {
  Queue queue(12);
  EXPECT_EQ(queue.Fill({1, 1}), 12);
  EXPECT_THAT(queue.Offer({1, 2}), Optional(ElementsAre(12)));
  EXPECT_THAT(queue.Offer({2, 3}, 2), Optional(UnorderedElementsAre(10, 11)));
  EXPECT_EQ(queue.shares.held(), 12);
}

TEST(QueueSharesTest, SharesGoToTenantsAndThenToConnections) {
  Queue queue(12);
  EXPECT_EQ(queue.Fill({1, 1}), 12);
  EXPECT_EQ(queue.Fill({1, 2}), 6);
  EXPECT_EQ(queue.Fill({1, 3}), 4);
  EXPECT_EQ(queue.Fill({2, 4}), 6);
  EXPECT_EQ(queue.Fill({2, 5}), 3);
  for (const ClientId client : {ClientId{1, 1}, {1, 2}, {1, 3}, {2, 4}}) {
    EXPECT_EQ(queue.Fill(client), 0);
  }
}

TEST(QueueSharesTest, EqualClientsNeverDisplaceEachOther) {
  for (const int size : {1, 3}) {
    Queue queue(4 * size);
    for (ConnectionId i = 0; i < 4; ++i) ASSERT_TRUE(queue.Offer({1, i}, size));
    EXPECT_FALSE(queue.Offer({1, 4}, size));
    EXPECT_FALSE(queue.Offer({1, 0}, size));
  }
  Queue odd(5);
  odd.Fill({1, 1});
  EXPECT_EQ(odd.Fill({2, 2}), 2);
  EXPECT_EQ(odd.Fill({1, 1}), 0);
}

TEST(QueueSharesTest, DisplacesNoMoreThanIsNeeded) {
  Queue queue(12);
  for (const int size : {6, 4, 1, 1}) ASSERT_TRUE(queue.Offer({1, 1}, size));
  EXPECT_FALSE(queue.Offer({2, 2}, 7));
  EXPECT_EQ(queue.shares.held(), 12);
  EXPECT_THAT(queue.Offer({2, 2}, 3), Optional(ElementsAre(2)));
}

TEST(QueueSharesTest, OvershootsRatherThanDisplaceOneWithinItsShare) {
  Queue queue(12);
  ASSERT_TRUE(queue.Offer({1, 1}, 9));
  queue.shares.Start(1);
  ASSERT_TRUE(queue.Offer({2, 2}, 3));
  EXPECT_THAT(queue.Offer({3, 3}), Optional(IsEmpty()));
  EXPECT_EQ(queue.Fill({3, 3}), 3);
  EXPECT_FALSE(queue.Offer({1, 1}));
}

TEST(QueueSharesTest, ATenantWithinItsShareDoesNotDisplaceItself) {
  Queue queue(12);
  EXPECT_EQ(queue.Fill({1, 1}, /*start=*/true), 12);
  EXPECT_THAT(queue.Offer({2, 2}, 4), Optional(IsEmpty()));
  EXPECT_THAT(queue.Offer({2, 3}, 2), Optional(IsEmpty()));
  // Now it has its 6, so its connections must divide them.
  EXPECT_THAT(queue.Offer({2, 4}), Optional(ElementsAre(13)));
}

TEST(QueueSharesTest, TheOvershootIsBoundedAndLeavesOtherTenantsRoom) {
  Queue queue(12);
  for (ConnectionId i = 0; i < 100; ++i) queue.Fill({1, i}, /*start=*/true);
  EXPECT_EQ(queue.shares.held(), 18);
  EXPECT_EQ(queue.Fill({2, 100}, /*start=*/true), 6);
  for (TenantId i = 3; i < 100; ++i) queue.Fill({i, 100 + i}, /*start=*/true);
  EXPECT_EQ(queue.shares.held(), 24);
}

TEST(QueueSharesTest, EqualClientsThatRetryAtOnceSettle) {
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    Queue queue(60);
    const int size = 1 + seed % 7;
    std::vector<ClientId> clients(6);
    for (ConnectionId i = 0; i < 6; ++i) clients[i] = {random() % 3, i};
    queue.Offer(clients[0], 1 + static_cast<int>(random() % 60));
    int accepted = 0;
    for (int round = 0; round < 200; ++round) {
      accepted = 0;
      for (const ClientId& client : clients) {
        accepted += queue.Offer(client, size).has_value() ? 1 : 0;
      }
    }
    EXPECT_EQ(accepted, 0) << "seed " << seed;
  }
}

}  // namespace
}  // namespace quire::scheduler
