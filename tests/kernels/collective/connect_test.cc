#include <sched.h>
#include <sys/mount.h>

#include <fstream>

#include "gtest/gtest.h"
#include "tests/kernels/collective/test_group.h"
#include "tests/support/status_matchers.h"

namespace quire::kernels {
namespace {

namespace fs = std::filesystem;

// Rounds of rendezvous: after the kinds, the segment's name, then its creation.
constexpr int kNameRound = 1;
constexpr int kCreatedRound = 2;

fs::path SegmentOf(const TestGroup& group) {
  return "/dev/shm/quire-" + group.Offer(0, kNameRound).substr(1);
}

// Calls `action` on the segment when it exists, and rank 1 has yet to open it.
void BeforeRankOneOpens(TestGroup& group, void (*action)(const fs::path&)) {
  group.AfterEachRound([&group, action](int rank, int round) {
    if (rank == 1 && round == kCreatedRound) action(SegmentOf(group));
    return absl::OkStatus();
  });
}

void ExpectAllUse(const TestGroup& group, std::string_view name) {
  for (const Connected& rank : group.ConnectAll()) {
    ASSERT_OK(rank);
    EXPECT_EQ((*rank)->name(), name);
  }
}

void ExpectAllFail(const TestGroup& group, std::string_view words) {
  for (const Connected& rank : group.ConnectAll()) {
    EXPECT_TRUE(FailsWith(rank, words));
  }
}

TEST(ConnectTest, OneRankNeedsNoRendezvous) {
  ASSERT_OK_AND_ASSIGN(const auto solo, ConnectCpuCollective({}, nullptr));
  EXPECT_EQ(solo->name(), "none");
}

TEST(ConnectTest, RefusesARankOutsideTheGroup) {
  EXPECT_TRUE(
      FailsWith(ConnectCpuCollective({.rank = 2, .num_ranks = 2}, nullptr),
                "no rank 2 among 2"));
}

TEST(ConnectTest, AutoSharesASmallSegmentAndLeavesNoName) {
  TestGroup group(CollectiveKind::kAuto, 40);
  BeforeRankOneOpens(group, [](const fs::path& segment) {
    EXPECT_LE(fs::file_size(segment), 16 << 20);
  });
  const std::vector<Connected> ranks = group.ConnectAll();
  ASSERT_OK(ranks.back());
  EXPECT_EQ((*ranks.back())->name(), "shm");
  EXPECT_FALSE(fs::exists(SegmentOf(group)));
}

TEST(ConnectTest, AutoUsesGlooIfARankCannotSeeTheSegment) {
  TestGroup group(CollectiveKind::kAuto, 3);
  BeforeRankOneOpens(group,
                     [](const fs::path& segment) { fs::remove(segment); });
  ExpectAllUse(group, "gloo");
}

TEST(ConnectTest, ShmRefusesAnotherSegmentOfTheSameName) {
  TestGroup group(CollectiveKind::kShm, 2);
  BeforeRankOneOpens(group, [](const fs::path& segment) {
    const fs::path other = segment.string() + "-other";
    std::ofstream(other).put(0);
    fs::resize_file(other, fs::file_size(segment));
    fs::rename(other, segment);
  });
  ExpectAllFail(group, "is not rank 0's segment");
}

TEST(ConnectTest, AFailedRendezvousIsReportedAndLeavesNoSegment) {
  for (const CollectiveKind kind :
       {CollectiveKind::kAuto, CollectiveKind::kGloo}) {
    for (int failing = kNameRound; failing <= 3; ++failing) {
      TestGroup group(kind, 2);
      group.AfterEachRound([failing](int /*rank*/, int round) {
        EXPECT_LE(round, failing);
        return round < failing ? absl::OkStatus() : Unavailable("epoch over");
      });
      ExpectAllFail(group, "epoch over");
      if (kind == CollectiveKind::kAuto) {
        EXPECT_FALSE(fs::exists(SegmentOf(group)));
      }
    }
  }
}

TEST(ConnectTest, RanksMustAgreeOnTheKind) {
  TestGroup group(CollectiveKind::kAuto, 3);
  group.options(2).kind = CollectiveKind::kGloo;
  ExpectAllFail(group,
                "--collective must be the same on every rank, but rank 0 has "
                "auto and rank 2 has gloo");
}

TEST(ConnectTest, ABadAdvertisedHostIsNamedOnEveryRank) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "rank 1: cannot resolve --advertise ''"},
      {"0.0.0.0", "rank 1: --advertise '0.0.0.0' is not an address of this"},
      {"203.0.113.7", "rank 1: --advertise '203.0.113.7' is not an address"},
  };
  for (const auto& [host, words] : cases) {
    TestGroup group(CollectiveKind::kGloo, 2);
    group.options(1).advertise_host = host;
    ExpectAllFail(group, words);
  }
}

TEST(ConnectTest, AHostMayBeAdvertisedByName) {
  TestGroup group(CollectiveKind::kGloo, 2);
  for (const int rank : {0, 1})
    group.options(rank).advertise_host = "localhost";
  ExpectAllUse(group, "gloo");
}

TEST(ConnectTest, GlooRefusesALoopbackConnectionThatIsNotThePeers) {
  TestGroup group(CollectiveKind::kGloo, 2);
  OnEachRank(2, [&group](int rank) {
    // Rank 1 reports a connection from elsewhere.
    const auto rendezvous =
        [rank, meet = group.RendezvousOf(rank)](std::string offer) {
          const size_t end = offer.find("\n[127.0.0.1]");
          if (rank == 1 && end != std::string::npos)
            offer.replace(end, 12, "\n[127.0.0.2]");
          return meet(offer);
        };
    EXPECT_TRUE(FailsWith(ConnectCpuCollective(group.options(rank), rendezvous),
                          "the connection to rank 1 does not lead to it"));
  });
}

// Gives this thread, and those that it starts, a /dev/shm of their own.
bool MountPrivateShm(const char* size) {
  return unshare(CLONE_NEWNS) == 0 &&
         mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
         mount("tmpfs", "/dev/shm", "tmpfs", 0, size) == 0;
}

TEST(ConnectTest, AFullDevShmShowsAtStartUp) {
  std::jthread([] {
    if (!MountPrivateShm("size=64k")) {
      GTEST_SKIP() << "needs the privilege to mount a file system";
    }
    ExpectAllFail(TestGroup(CollectiveKind::kShm, 2),
                  "bytes in /dev/shm: No space left on device");
    ExpectAllUse(TestGroup(CollectiveKind::kAuto, 2), "gloo");
    EXPECT_TRUE(fs::is_empty("/dev/shm"));
  }).join();
}

}  // namespace
}  // namespace quire::kernels
