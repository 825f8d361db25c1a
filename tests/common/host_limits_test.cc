#include "common/process/host_limits.h"

#include "gtest/gtest.h"
#include "tests/support/temp_folder.h"

namespace quire {
namespace {

constexpr int64_t kMiB = 1 << 20;

// A host of 8 cores with two hardware threads each, and 4 GiB available.
class HostLimitsTest : public testing::Test {
 protected:
  HostLimitsTest() {
    root_.Write("proc/meminfo",
                "MemTotal:  8388608 kB\nMemFree:  1024 kB\n"
                "MemAvailable:  4194304 kB\n");
    root_.Write("sys/devices/system/cpu/online", "0-15\n");
    for (int cpu = 0; cpu < 16; ++cpu) {
      root_.Write(
          fmt::format(
              "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list",
              cpu),
          fmt::format("{},{}\n", cpu % 8, cpu % 8 + 8));
    }
    SetAffinity("0-15");
  }

  void SetAffinity(const std::string& list) const {
    root_.Write("proc/self/status",
                "Name:\tquire\nCpus_allowed_list:\t" + list + "\n");
  }

  void JoinV2(const std::string& cgroup) const {
    root_.Write("proc/self/cgroup", "0::" + cgroup + "\n");
    root_.Write(
        "proc/self/mountinfo",
        "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "30 22 0:26 / /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw\n");
  }

  // As in a container, only the subtree /docker/c1 is mounted.
  void JoinV1() const {
    root_.Write("proc/self/cgroup",
                "5:cpuset:/other\n4:memory:/docker/c1/job\n"
                "3:cpu,cpuacct:/docker/c1\n0::/\n");
    root_.Write(
        "proc/self/mountinfo",
        "33 32 0:30 /docker/c1 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup "
        "rw,cpu,cpuacct\n"
        "34 32 0:31 /docker/c1 /sys/fs/cgroup/memory ro - cgroup cgroup "
        "rw,memory\n"
        "35 32 0:32 / /sys/fs/cgroup/unified ro - cgroup2 cgroup2 rw\n");
  }

  void Set(const std::string& file, const std::string& text) const {
    root_.Write("sys/fs/cgroup/" + file, text + "\n");
  }
  void SetMiB(const std::string& file, int64_t mebibytes) const {
    Set(file, std::to_string(mebibytes * kMiB));
  }

  int Cores() const { return UsableCores(root_.path()); }
  int64_t AvailableMiB() const {
    return AvailableMemoryBytes(root_.path()) / kMiB;
  }

  TempFolder root_;
};

TEST_F(HostLimitsTest, CountsPhysicalCoresWithinTheAffinity) {
  EXPECT_EQ(Cores(), 8);
  SetAffinity("0,8");
  EXPECT_EQ(Cores(), 1);
  SetAffinity("0-1,9-10");
  EXPECT_EQ(Cores(), 3);
  SetAffinity("0-127");  // Virtual machines list CPUs that could be added.
  EXPECT_EQ(Cores(), 8);
}

TEST_F(HostLimitsTest, TakesTheTightestV2Quota) {
  JoinV2("/pod/app");
  Set("pod/app/cpu.max", "max 100000");
  EXPECT_EQ(Cores(), 8);
  Set("pod/app/cpu.max", "400000 100000");
  EXPECT_EQ(Cores(), 4);
  Set("pod/cpu.max", "125000 50000");
  EXPECT_EQ(Cores(), 3);
  Set("cpu.max", "1000 100000");
  EXPECT_EQ(Cores(), 1);
}

TEST_F(HostLimitsTest, TakesTheTightestV2MemoryAndCountsFileCache) {
  JoinV2("/pod/app");
  Set("pod/app/memory.max", "max");
  SetMiB("pod/app/memory.current", 700);
  Set("pod/app/memory.stat",
      fmt::format("anon 1\nactive_file {}\ninactive_file {}", 100 * kMiB,
                  400 * kMiB));
  EXPECT_EQ(AvailableMiB(), 4096);
  SetMiB("pod/app/memory.max", 1000);
  EXPECT_EQ(AvailableMiB(), 800);
  SetMiB("pod/app/memory.high", 900);
  EXPECT_EQ(AvailableMiB(), 700);
  // The parent's limit is higher, but a sibling has used most of it.
  SetMiB("pod/memory.max", 2000);
  SetMiB("pod/memory.current", 1950);
  EXPECT_EQ(AvailableMiB(), 50);
  SetMiB("pod/memory.current", 2010);
  EXPECT_EQ(AvailableMiB(), 0);
}

TEST_F(HostLimitsTest, ReadsAV1Quota) {
  JoinV1();
  Set("cpu,cpuacct/cpu.cfs_period_us", "100000");
  Set("cpu,cpuacct/cpu.cfs_quota_us", "-1");
  EXPECT_EQ(Cores(), 8);
  Set("cpu,cpuacct/cpu.cfs_quota_us", "200000");
  EXPECT_EQ(Cores(), 2);
}

TEST_F(HostLimitsTest, ReadsV1MemoryAndLimitsAboveTheMount) {
  JoinV1();
  Set("memory/job/memory.limit_in_bytes", "9223372036854771712");
  SetMiB("memory/job/memory.usage_in_bytes", 300);
  Set("memory/job/memory.stat",
      fmt::format("inactive_file 0\ntotal_inactive_file {}", 200 * kMiB));
  EXPECT_EQ(AvailableMiB(), 4096);
  SetMiB("memory/job/memory.limit_in_bytes", 512);
  EXPECT_EQ(AvailableMiB(), 412);
  Set("memory/memory.stat",
      fmt::format("hierarchical_memory_limit {}", 256 * kMiB));
  EXPECT_EQ(AvailableMiB(), 256);
}

TEST_F(HostLimitsTest, AsksTheKernelWhereThereIsNoProc) {
  const TempFolder empty;
  EXPECT_GE(UsableCores(empty.path()), UsableCores());
  EXPECT_GT(AvailableMemoryBytes(empty.path()), 0);
}

}  // namespace
}  // namespace quire
