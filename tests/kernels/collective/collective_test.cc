#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <ctime>
#include <future>
#include <tuple>

#include "gtest/gtest.h"
#include "tests/kernels/collective/test_group.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

using std::chrono::milliseconds;

// Past both sets of mailboxes in the segment of five ranks, which take 5 MiB.
constexpr int64_t kMoreThanASegment = 1'400'003;

const char* NameOf(CollectiveKind kind) {
  return kind == CollectiveKind::kShm ? "shm" : "gloo";
}

// Of mixed signs and sizes, so that the order of a sum shows in its bits.
float Value(int rank, int64_t index) {
  const auto hash = static_cast<uint32_t>(index * 5 + rank + 1) * 2654435761U;
  return static_cast<float>(static_cast<int32_t>(hash)) /
         static_cast<float>(1 + hash % 8191);
}

std::vector<float> Values(int rank, int64_t count, int64_t first = 0) {
  std::vector<float> values(count);
  float* const data = values.data();
  for (int64_t i = 0; i < count; ++i) data[i] = Value(rank, first + i);
  return values;
}

std::vector<float> Sums(int num_ranks, int64_t count, int64_t first = 0) {
  std::vector<float> sums = Values(0, count, first);
  float* const data = sums.data();
  for (int rank = 1; rank < num_ranks; ++rank) {
    for (int64_t i = 0; i < count; ++i) data[i] += Value(rank, first + i);
  }
  return sums;
}

absl::Status ReduceOne(Collective& collective) {
  float value = 1;
  return collective.AllReduce(&value, 1);
}

class GroupTest
    : public testing::TestWithParam<std::tuple<CollectiveKind, int>> {
 protected:
  void SetUp() override {
    for (Connected& rank : TestGroup(kind_, num_ranks_).ConnectAll()) {
      ASSERT_OK(rank);
      EXPECT_EQ((*rank)->name(), num_ranks_ == 1 ? "none" : NameOf(kind_));
      ranks_.push_back(*std::move(rank));
    }
  }

  void CheckGather(int32_t rows, int32_t cols, bool in_place);

  const CollectiveKind kind_ = std::get<0>(GetParam());
  const int num_ranks_ = std::get<1>(GetParam());
  std::vector<std::unique_ptr<Collective>> ranks_;
};

INSTANTIATE_TEST_SUITE_P(
    , GroupTest,
    testing::Combine(testing::Values(CollectiveKind::kShm,
                                     CollectiveKind::kGloo),
                     testing::Values(1, 2, 3, 5)),
    [](const auto& test) {
      return fmt::format("{}_{}", NameOf(std::get<0>(test.param)),
                         std::get<1>(test.param));
    });

TEST(ValueTest, TheOrderOfASumShows) {
  const std::vector<float> forward = Sums(3, 100);
  int differences = 0;
  for (int i = 0; i < 100; ++i) {
    differences += forward[i] != Value(2, i) + Value(1, i) + Value(0, i);
  }
  EXPECT_GT(differences, 10);
}

TEST_P(GroupTest, AllReduceAddsInRankOrder) {
  for (const int64_t count : std::initializer_list<int64_t>{
           0, 1, 3, 1024, 16'384, 16'385, 131'072, kMoreThanASegment}) {
    const std::vector<float> sums = Sums(num_ranks_, count);
    OnEachRank(num_ranks_, [&](int rank) {
      // Misaligned, between two floats that must not change.
      std::vector<float> data = Values(rank, count + 2, -1);
      EXPECT_OK(ranks_[rank]->AllReduce(data.data() + 1, count));
      EXPECT_TRUE(std::equal(sums.data(), sums.data() + count, data.data() + 1))
          << count;
      EXPECT_EQ(data.front(), Value(rank, -1));
      EXPECT_EQ(data.back(), Value(rank, count));
    });
  }
}

void GroupTest::CheckGather(int32_t rows, int32_t cols, bool in_place) {
  constexpr float kUntouched = 0.125;
  const int64_t stride = cols + 3;
  const int64_t whole_stride = num_ranks_ * cols + 5;
  std::vector<float> gathered((rows + 1) * whole_stride, kUntouched);
  std::vector<float> expected = gathered;
  const MatrixView whole = {gathered.data(), DType::kF32, rows,
                            num_ranks_ * cols, whole_stride};
  OnEachRank(num_ranks_, [&](int rank) {
    std::vector<float> values = Values(rank, rows * stride);
    MatrixView shard = {values.data(), DType::kF32, rows, cols, stride};
    const bool placed = in_place && rank == 0;
    for (int row = 0; row < rows; ++row) {
      std::copy_n(shard.Row(row), cols,
                  &expected[row * whole_stride + rank * cols]);
      if (placed) std::copy_n(shard.Row(row), cols, whole.Row(row));
    }
    if (placed) shard = whole.Cols(0, cols);
    EXPECT_OK(
        ranks_[rank]->GatherColumns(shard, rank == 0 ? whole : MatrixView()));
  });
  EXPECT_TRUE(gathered == expected) << rows << " x " << cols;
}

TEST_P(GroupTest, GatherPutsStridedShardsSideBySide) {
  for (const bool in_place : {false, true}) {
    CheckGather(0, 7, in_place);
    CheckGather(1, 1, in_place);
    CheckGather(5, 501, in_place);
  }
  CheckGather(3, 140'001, false);  // Rows longer than a mailbox.
  CheckGather(300, 1001, true);
}

TEST_P(GroupTest, BroadcastCopiesRankZerosBytes) {
  for (const int64_t bytes : std::initializer_list<int64_t>{
           0, 1, 65'537, kMoreThanASegment * 4 - 1}) {
    const std::vector<float> values = Values(0, bytes / 4 + 1);
    const std::string sent(reinterpret_cast<const char*>(values.data()), bytes);
    OnEachRank(num_ranks_, [&](int rank) {
      std::string data = (rank == 0 ? sent : std::string(bytes, '?')) + "end";
      EXPECT_OK(ranks_[rank]->Broadcast(data.data(), bytes));
      EXPECT_TRUE(data == sent + "end") << bytes;
    });
  }
}

// A rank that runs ahead must not overwrite what another has yet to read.
TEST_P(GroupTest, ManyMixedCallsStayInStep) {
  constexpr int kCount = 64;
  OnEachRank(num_ranks_, [&](int rank) {
    for (int step = 0; step < 300; ++step) {
      if (step % 37 == rank) std::this_thread::sleep_for(milliseconds(1));
      std::vector<float> data = Values(rank, kCount, step);
      ASSERT_OK(ranks_[rank]->AllReduce(data.data(), kCount));
      EXPECT_TRUE(data == Sums(num_ranks_, kCount, step));
      for (int i = 0; i < step % 4; ++i) {
        int token = rank == 0 ? step + i : -1;
        ASSERT_OK(ranks_[rank]->Broadcast(&token, sizeof(token)));
        EXPECT_EQ(token, step + i);
      }
    }
  });
}

TEST_P(GroupTest, CallsAfterAnAbortFail) {
  Collective& collective = *ranks_.back();
  collective.Abort();
  collective.Abort();
  float value = 0;
  const MatrixView one = {&value, DType::kF32, 1, 1, 1};
  EXPECT_TRUE(FailsWith(ReduceOne(collective), "aborted"));
  EXPECT_TRUE(FailsWith(collective.GatherColumns(one, one), "aborted"));
  EXPECT_TRUE(FailsWith(collective.Broadcast(&value, 4), "aborted"));
}

// What happens to a rank whose peers stay away.
class FaultTest : public GroupTest {
 protected:
  // Starts `call` on another thread, and sees that it blocks.
  static std::future<absl::Status> Blocked(std::function<absl::Status()> call) {
    std::future<absl::Status> result =
        std::async(std::launch::async, std::move(call));
    EXPECT_EQ(result.wait_for(milliseconds(50)), std::future_status::timeout);
    return result;
  }

  std::future<absl::Status> BlockedReduce(int rank) {
    return Blocked([this, rank] { return ReduceOne(*ranks_[rank]); });
  }
};

INSTANTIATE_TEST_SUITE_P(
    , FaultTest,
    testing::Combine(testing::Values(CollectiveKind::kShm,
                                     CollectiveKind::kGloo),
                     testing::Values(3)),
    [](const auto& test) { return NameOf(std::get<0>(test.param)); });

TEST_P(FaultTest, AbortEndsACallThatWaitsToReceive) {
  std::future<absl::Status> call = BlockedReduce(1);
  ranks_[1]->Abort();
  EXPECT_TRUE(FailsWith(call.get(), "aborted"));
}

TEST_P(FaultTest, AbortEndsACallThatWaitsToSend) {
  std::string data(64 << 20, 'x');  // More than sockets hold.
  std::future<absl::Status> call =
      Blocked([&] { return ranks_[0]->Broadcast(data.data(), data.size()); });
  ranks_[0]->Abort();
  EXPECT_TRUE(FailsWith(call.get(), "aborted"));
}

TEST_P(FaultTest, ARankThatLeavesFailsThoseWhoWaitForIt) {
  std::future<absl::Status> calls[] = {BlockedReduce(0), BlockedReduce(2)};
  ranks_[1].reset();
  for (std::future<absl::Status>& call : calls) {
    EXPECT_EQ(call.get().code(), absl::StatusCode::kUnavailable);
  }
  EXPECT_FALSE(ReduceOne(*ranks_[0]).ok());
}

TEST_P(FaultTest, ASlowPeerIsWaitedForAsleep) {
  std::future<absl::Status> calls[] = {BlockedReduce(0), BlockedReduce(1)};
  const std::clock_t cpu_before = std::clock();
  // Longer than the timeout under which Gloo connects.
  std::this_thread::sleep_for(
      milliseconds(kind_ == CollectiveKind::kGloo ? 2500 : 500));
  EXPECT_LT(std::clock() - cpu_before, CLOCKS_PER_SEC / 10);
  EXPECT_OK(ReduceOne(*ranks_[2]));
  for (std::future<absl::Status>& call : calls) EXPECT_OK(call.get());
}

void ReduceUntilError(Collective& collective, std::atomic<int>& calls) {
  std::vector<float> data(100'000);
  while (collective.AllReduce(data.data(), data.size()).ok()) ++calls;
}

TEST_P(FaultTest, TheGroupFormsAgainAfterAPeerIsKilled) {
  ranks_.clear();  // No other thread may be running at a fork.
  const TestGroup group(kind_, 3);
  std::atomic<int> calls = 0;
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    if (const Connected rank = group.Connect(2); rank.ok()) {
      ReduceUntilError(**rank, calls);
    }
    _exit(1);
  }
  Connected survivors[2];
  OnEachRank(2, [&](int rank) { survivors[rank] = group.Connect(rank); });
  for (const Connected& survivor : survivors) ASSERT_OK(survivor);

  OnEachRank(3, [&](int rank) {
    if (rank < 2) return ReduceUntilError(**survivors[rank], calls);
    while (calls < 10) std::this_thread::sleep_for(milliseconds(1));
    kill(child, SIGKILL);
    int ending = 0;
    waitpid(child, &ending, 0);
    EXPECT_TRUE(WIFSIGNALED(ending));
    // Gloo notices by itself; over shared memory, the scheduler must say so.
    if (kind_ == CollectiveKind::kShm) (*survivors[0])->Abort();
  });

  SetUp();
  OnEachRank(3, [&](int rank) {
    std::vector<float> data = Values(rank, 100);
    EXPECT_OK(ranks_[rank]->AllReduce(data.data(), 100));
    EXPECT_TRUE(data == Sums(3, 100));
  });
}

}  // namespace
}  // namespace quire::kernels
