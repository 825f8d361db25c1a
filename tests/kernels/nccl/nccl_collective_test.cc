// Each rank is a process with a device of its own, so these tests need three.
// The test's own process stays off the devices, or it could not fork.

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <thread>

#include "tests/kernels/collective/test_group.h"
#include "tests/support/backend_test.h"
#include "tests/support/status_matchers.h"

namespace {

std::atomic<int> set_device_calls = 0;

}  // namespace

// The CUDA module finds this ahead of the runtime's own.
extern "C" int cudaSetDevice(int device) {
  static const auto real = reinterpret_cast<int (*)(int)>(dlsym(
      dlopen("libcudart.so.13", RTLD_NOW | RTLD_NOLOAD), "cudaSetDevice"));
  ++set_device_calls;
  return real(device);
}

namespace quire::kernels {
namespace {

using Floats = std::vector<float>;

struct Rank {
  Connected Connect(const Rendezvous& through) {
    return LoadCudaModule().value()->Connect(
        *device, {.rank = index, .num_ranks = count, .gather_elements = 6},
        through);
  }
  Connected Connect() { return Connect(rendezvous); }

  // Returns when every rank has called it.
  void Meet() const { EXPECT_OK(rendezvous("")); }

  void ExpectASum(Collective& group) {
    float* const data = device.Put(Floats{1, static_cast<float>(index)});
    EXPECT_OK(group.AllReduce(data, 2));
    EXPECT_EQ(device.Get(data, 2),
              (Floats{1.0F * count, 0.5F * count * (count - 1)}));
  }

  int index;
  int count;
  Rendezvous rendezvous;
  TestDevice device{CudaKind(DType::kBf16, index)};
};

// Every rank must meet its own expectations, or end by SIGKILL.
void RunRanks(int count, const std::function<void(Rank&)>& body) {
  const TestGroup group(CollectiveKind::kAuto, count);
  std::fflush(nullptr);
  std::vector<pid_t> children(count);
  for (int index = 0; index < count; ++index) {
    children[index] = fork();
    ASSERT_GE(children[index], 0);
    if (children[index] > 0) continue;
    alarm(120);  // A hang fails the test.
    {
      Rank rank = {index, count, group.RendezvousOf(index)};
      body(rank);
    }
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  for (const pid_t child : children) {
    int status = 0;
    waitpid(child, &status, 0);
    EXPECT_TRUE(status == 0 || testing::KilledBySignal(SIGKILL)(status))
        << "a rank ended with wait status " << status;
  }
}

using NcclGroupTest = testing::TestWithParam<int>;
INSTANTIATE_TEST_SUITE_P(Ranks, NcclGroupTest, testing::Values(1, 2, 3),
                         testing::PrintToStringParamName());

TEST_P(NcclGroupTest, SumsGathersAndBroadcastsWithAndWithoutAGraph) {
  RunRanks(GetParam(), [](Rank& rank) {
    ASSERT_OK_AND_ASSIGN(const auto group, rank.Connect());
    EXPECT_EQ(group->name(), "nccl");
    TestDevice& device = rank.device;
    const int cols = 3 * rank.count;
    const MatrixView whole = device.PutMatrix(Floats(2 * cols), cols);
    // Rank 0's shard is in its place; the others are slices too.
    const MatrixView shard = whole.Cols(0, 3);
    float* const numbers = device.Put(Floats(2));
    const auto calls = [&] {
      QUIRE_RETURN_IF_ERROR(group->AllReduce(numbers, 1));
      QUIRE_RETURN_IF_ERROR(group->GatherColumns(shard, whole));
      return group->Broadcast(numbers + 1, sizeof(float));
    };
    const auto expect_results = [&](float base, const auto& launch) {
      Floats own(2 * cols, -1);
      Floats gathered(2 * cols);
      for (int i = 0; i < 2 * cols; ++i) {
        gathered[i] = base + i;
        if (i % cols < 3) own[i] = base + i + 3 * rank.index;
      }
      device.Write(own, whole.data);
      device.Write(Floats{base, base + rank.index}, numbers);
      launch();
      EXPECT_EQ(device.Get(numbers, 2), (Floats{base * rank.count, base}));
      EXPECT_EQ(device.GetMatrix(whole), rank.index == 0 ? gathered : own);
    };
    expect_results(100, [&] { EXPECT_OK(calls()); });
    ASSERT_OK_AND_ASSIGN(const auto graph, device->Capture(calls));
    expect_results(200, [&] { graph->Launch(); });
    expect_results(300, [&] { graph->Launch(); });
    rank.Meet();
  });
}

TEST(NcclFailureTest, AKilledPeerFailsTheWaitAndTheRestFormANewGroup) {
  const TestGroup survivors(CollectiveKind::kAuto, 2);
  RunRanks(3, [&](Rank& rank) {
    ASSERT_OK_AND_ASSIGN(auto group, rank.Connect());
    rank.ExpectASum(*group);
    float* const data = rank.device.Put(Floats{1});
    ASSERT_OK_AND_ASSIGN(auto graph, rank.device->Capture([&] {
      return group->AllReduce(data, 1);
    }));
    rank.Meet();
    if (rank.index == 2) raise(SIGKILL);

    graph->Launch();
    EXPECT_TRUE(FailsWith(rank.device->Wait(), "NCCL: "));
    EXPECT_FALSE(group->AllReduce(data, 1).ok());
    graph.reset();
    group.reset();

    rank.count = 2;
    rank.rendezvous = survivors.RendezvousOf(rank.index);
    ASSERT_OK_AND_ASSIGN(group, rank.Connect());
    rank.ExpectASum(*group);
    rank.Meet();
  });
}

TEST(NcclFailureTest, AnotherThreadFreesARankFromAPeerThatStaysAway) {
  RunRanks(2, [](Rank& rank) {
    ASSERT_OK_AND_ASSIGN(const auto group, rank.Connect());
    rank.ExpectASum(*group);
    float* const data = rank.device.Put(Floats{1});
    ASSERT_OK_AND_ASSIGN(const auto graph, rank.device->Capture([&] {
      return group->AllReduce(data, 1);
    }));
    rank.Meet();
    if (rank.index == 0) {
      ASSERT_OK_AND_ASSIGN(const auto event, rank.device->NewEvent());
      graph->Launch();
      event->Record();
      EXPECT_FALSE(event->Query().value());
      const std::jthread aborter([&] { group->Abort(); });
      EXPECT_TRUE(FailsWith(rank.device->Wait(), "aborted"));
      // The sum has ended, and must not pass for a result.
      EXPECT_TRUE(FailsWith(event->Query(), "aborted"));
      graph->Launch();
      EXPECT_TRUE(FailsWith(group->Broadcast(data, 4), "aborted"));
    }
    rank.Meet();
  });
}

// A CUDA call may block for as long as the kernels that the abort is to end.
TEST(NcclFailureTest, TheAborterHasItsDeviceBeforeAnyFailure) {
  RunRanks(1, [](Rank& rank) {
    set_device_calls = 0;
    ASSERT_OK_AND_ASSIGN(auto group, rank.Connect());
    EXPECT_EQ(set_device_calls.exchange(0), 1);
    group->Abort();
    group.reset();  // Waits for the aborter.
    EXPECT_EQ(set_device_calls, 0);
  });
}

TEST(NcclFailureTest, APeerLostDuringSetUpEndsIt) {
  RunRanks(1, [](Rank& rank) {
    int rounds = 0;
    rank.count = 2;
    const Rendezvous with_a_silent_peer = [&](const std::string& offer)
        -> absl::StatusOr<std::vector<std::string>> {
      if (++rounds == 4) return Unavailable("rank 1 is lost");
      return std::vector{offer, std::string(1, '\0')};
    };
    EXPECT_TRUE(FailsWith(rank.Connect(with_a_silent_peer), "rank 1 is lost"));

    rank.count = 1;
    ASSERT_OK_AND_ASSIGN(const auto group, rank.Connect());
    rank.ExpectASum(*group);
  });
}

}  // namespace
}  // namespace quire::kernels
