#include "scheduler/core/policy.h"

#include <vector>

#include "gtest/gtest.h"
#include "tests/scheduler/core/rig.h"

namespace quire::scheduler {
namespace {

using Chunks = std::vector<Chunk>;
constexpr Yield kNothing = Yield::kNothing;

TokenRequest WithPriority(RequestId id, int priority, int max_tokens = 1) {
  TokenRequest request = MakeRequest(id, 4, max_tokens);
  request.priority = priority;
  return request;
}

// MakeRequest's seeds are their ids.
std::vector<uint64_t> AdmissionOrder(const Rig& rig) {
  std::vector<uint64_t> ids;
  for (const StepPlan& plan : rig.plans) {
    for (const SlotStart& start : plan.starts) {
      ids.push_back(start.sampling.knobs.seed);
    }
  }
  return ids;
}

void RunThreeRequests(Rig* rig) {
  rig->Add(MakeRequest(1, 4, 9));
  rig->Add(MakeRequest(2, 16, 9));
  rig->Add(MakeRequest(3, 10, 9));
  rig->Drain();
}

TEST(PolicyTest, FifoServesDecodesThenUnfinishedPrefillsThenNewRequests) {
  Rig rig(PoolOf(8, /*max_batch_tokens=*/10), "fifo");
  RunThreeRequests(&rig);
  EXPECT_EQ(rig.plans[0].chunks, (Chunks{{0, 4}, {1, 6, kNothing}}));
  EXPECT_EQ(rig.plans[1].chunks, (Chunks{{0, 1}, {1, 9, kNothing}}));
  EXPECT_EQ(rig.plans[2].chunks, (Chunks{{0, 1}, {1, 1}, {2, 8, kNothing}}));
  EXPECT_EQ(rig.plans[3].chunks, (Chunks{{0, 1}, {1, 1}, {2, 2}}));
}

TEST(PolicyTest, PrefillFirstPutsUnfinishedPrefillsAheadOfDecodes) {
  Rig rig(PoolOf(8, /*max_batch_tokens=*/10), "prefill_first");
  RunThreeRequests(&rig);
  EXPECT_EQ(rig.plans[0].chunks, (Chunks{{0, 4}, {1, 6, kNothing}}));
  EXPECT_EQ(rig.plans[1].chunks, (Chunks{{1, 10}}));
  EXPECT_EQ(rig.plans[2].chunks, (Chunks{{0, 1}, {1, 1}, {2, 8, kNothing}}));
  EXPECT_EQ(rig.plans[3].chunks, (Chunks{{2, 2}, {0, 1}, {1, 1}}));
}

TEST(PolicyTest, PriorityAdmitsLowerFirstAndThenOlder) {
  Rig rig(PoolOf(8), "priority");
  for (const RequestId id : {0, 1, 2, 3}) {
    rig.Add(WithPriority(id, id % 2 == 0 ? 5 : -1));
  }
  rig.Drain();
  EXPECT_EQ(AdmissionOrder(rig), (std::vector<uint64_t>{1, 3, 0, 2}));
}

TEST(PolicyTest, PriorityRisesWithAge) {
  Rig rig(PoolOf(8), "priority");
  rig.Add(WithPriority(0, 2));
  rig.scheduler.SetTime(1.9 * kAgeingSeconds);
  rig.Add(WithPriority(1, 0));
  rig.scheduler.SetTime(2.1 * kAgeingSeconds);
  rig.Add(WithPriority(2, 0));
  rig.Drain();
  EXPECT_EQ(AdmissionOrder(rig), (std::vector<uint64_t>{1, 0, 2}));
}

TEST(PolicyTest, PriorityPreemptsTheLeastUrgentThoughItIsOlder) {
  Rig rig(PoolOf(8), "priority");
  rig.Add(WithPriority(0, 9, /*max_tokens=*/100));
  rig.Step();
  rig.Add(WithPriority(1, 0, /*max_tokens=*/100));
  rig.Drain();
  EXPECT_EQ(AdmissionOrder(rig), (std::vector<uint64_t>{0, 1, 0}));
}

TEST(PolicyTest, LongPromptsDoNotHoldUpAShortRequest) {
  for (const char* policy : {"fifo", "prefill_first", "priority"}) {
    Rig rig(PoolOf(128), policy);
    rig.Add(MakeRequest(1, 640, 1));
    rig.Add(MakeRequest(2, 640, 1));
    rig.Step();
    EXPECT_EQ(rig.plans[1].chunks, (Chunks{{0, 64, kNothing}}))
        << "all, while alone";
    rig.Add(MakeRequest(3, 40, 3));
    rig.Drain();
    EXPECT_EQ(rig.plans[2].chunks,
              (Chunks{{0, 32, kNothing}, {1, 32, kNothing}}))
        << policy;
    EXPECT_EQ(rig.plans[3].chunks, (Chunks{{0, 56, kNothing}, {1, 8}}))
        << policy;
    EXPECT_EQ(rig.plans[5].chunks.size(), 2) << "it decodes, under " << policy;
    EXPECT_EQ(AdmissionOrder(rig), (std::vector<uint64_t>{1, 3, 2}));
  }
}

}  // namespace
}  // namespace quire::scheduler
