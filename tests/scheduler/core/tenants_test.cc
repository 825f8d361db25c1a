#include <string>
#include <utility>

#include "common/status.h"
#include "gtest/gtest.h"
#include "tests/scheduler/core/rig.h"

namespace quire::scheduler {
namespace {

// One that leaves this many full blocks.
TokenRequest From(TenantId tenant, RequestId id, int num_blocks,
                  std::string session = "") {
  TokenRequest request = MakeRequest(id, num_blocks * kBlockSize + 1, 2);
  request.client.tenant = tenant;
  request.session_id = std::move(session);
  return request;
}

TEST(TenantsTest, NoSaltReachesAnothersBlocks) {
  Rig rig(PoolOf(64));
  rig.Serve(From(7, 0, 2));
  TokenRequest request = From(8, 0, 2);
  for (const std::string& salt :
       {std::string(), std::string(1, '\0'), std::string("\7")}) {
    request.cache_salt = salt;
    ++request.id;
    EXPECT_EQ(rig.Serve(request), 0);
  }
  EXPECT_EQ(rig.Serve(Again(From(7, 0, 2), 9)), 2 * kBlockSize);
}

TEST(TenantsTest, EachHasItsOwnSessionsAndStatistics) {
  Rig rig(PoolOf(64));
  rig.Serve(From(7, 1, 2, "a"));
  rig.Serve(From(8, 2, 3, "a"));
  rig.Add(Again(From(7, 1, 2), 3));
  EXPECT_EQ(rig.stats().tenants[0].waiting_sequences, 1);
  rig.Step();
  const SchedulerStats stats = rig.stats();
  ASSERT_EQ(stats.tenants.size(), 2);
  EXPECT_EQ(stats.tenants[0].tenant, 7);
  EXPECT_EQ(stats.tenants[0].running_sequences, 1);
  EXPECT_EQ(stats.tenants[0].active_blocks, 3);
  EXPECT_EQ(stats.tenants[0].cached_tokens, 2 * kBlockSize);
  EXPECT_EQ(stats.tenants[1].pinned_blocks, 3);
  EXPECT_EQ(stats.tenants[1].prompt_tokens, 3 * kBlockSize + 1);
  EXPECT_EQ(stats.tenants[1].generated_tokens, 2);
  EXPECT_FALSE(rig.scheduler.ReleaseSession("a", 9));
  EXPECT_TRUE(rig.scheduler.ReleaseSession("a", 7));
  EXPECT_EQ(rig.stats().tenants[0].sessions, 0);
  EXPECT_EQ(rig.stats().tenants[1].sessions, 1);
}

TEST(TenantsTest, TheyShareTheLimitOnSessions) {
  SchedulerConfig config = PoolOf(64);
  config.max_sessions = 4;
  Rig rig(config);
  for (RequestId id = 0; id < 20; ++id) {
    rig.Serve(From(id < 4 ? 7 : 8, id, 1, std::to_string(id)));
  }
  EXPECT_EQ(rig.stats().tenants[0].sessions, 2);
  EXPECT_EQ(rig.stats().tenants[1].sessions, 2);
}

TEST(TenantsTest, TheyShareTheQuotaOfPins) {
  Rig rig(PoolOf(24));
  rig.Serve(From(7, 1, 12, "a"));
  rig.Serve(From(8, 2, 2, "a"));
  EXPECT_EQ(rig.stats().tenants[0].pinned_blocks, 10);
  rig.Serve(From(8, 3, 10, "b"));
  EXPECT_EQ(rig.stats().tenants[0].pinned_blocks, 6);
  EXPECT_EQ(rig.stats().tenants[1].pinned_blocks, 6);
}

TEST(FailTest, SparesARequestThatHasEverHadASlot) {
  Rig rig(PoolOf(8));
  rig.Add(MakeRequest(1, 4, 9));
  rig.Plan();
  rig.NewEpoch();
  rig.Add(MakeRequest(2, 4, 9));
  EXPECT_FALSE(rig.scheduler.Fail(1, Unavailable("displaced")));
  EXPECT_TRUE(rig.scheduler.Fail(2, Unavailable("displaced")));
  EXPECT_FALSE(rig.scheduler.Fail(2, Unavailable("displaced")));
  rig.Drain();
  EXPECT_EQ(rig.Output(1).ending, Ending::kLength);
  EXPECT_TRUE(FailsWith(rig.Output(2).error, "displaced"));
}

}  // namespace
}  // namespace quire::scheduler
