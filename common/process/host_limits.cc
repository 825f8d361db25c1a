#include "common/process/host_limits.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <limits>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"
#include "common/rounding.h"
#include "common/text.h"
#include "fmt/core.h"

namespace quire {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kUnlimited = std::numeric_limits<int64_t>::max();

// A missing file reads as empty, and so sets no limit.
std::string ReadOrEmpty(const fs::path& file) {
  return ReadFile(file).value_or("");
}

// Returns nothing for "max" and -1, which both mean "no limit".
std::optional<int64_t> ParseAmount(std::string_view word) {
  const std::optional<int64_t> value = ParseNumber<int64_t>(Trimmed(word));
  if (!value || *value < 0) return std::nullopt;
  return value;
}

// The word after `key`, in text with one key per line.
std::string_view FieldOf(std::string_view text, std::string_view key) {
  for (const std::string_view line : SplitAt(text, "\n")) {
    const std::vector<std::string_view> words = SplitAt(line, " \t");
    if (words.size() >= 2 && words[0] == key) return words[1];
  }
  return {};
}

bool ListHas(std::string_view list, std::string_view item) {
  const std::vector<std::string_view> items = SplitAt(list, ",");
  return std::find(items.begin(), items.end(), item) != items.end();
}

// This process's cgroup in the v1 hierarchy of `controller`, or in the v2
// hierarchy if that is empty.
fs::path CgroupOf(const fs::path& root, std::string_view controller) {
  const std::string memberships = ReadOrEmpty(root / "proc/self/cgroup");
  // Each line is "ID:CONTROLLERS:PATH".
  for (std::string_view line : SplitAt(memberships, "\n")) {
    line.remove_prefix(line.find(':') + 1);
    const size_t colon = line.find(':');
    if (controller.empty() ? colon == 0
                           : ListHas(line.substr(0, colon), controller)) {
      return line.substr(colon + 1);
    }
  }
  return "/";
}

// The folders of this process's cgroups and of all their visible ancestors,
// since each level's limit applies.
std::vector<fs::path> CgroupFolders(const fs::path& root,
                                    std::string_view controller) {
  std::vector<fs::path> folders;
  const std::string mounts = ReadOrEmpty(root / "proc/self/mountinfo");
  // "ID PARENT DEVICE SUBTREE MOUNT_POINT ... - TYPE SOURCE OPTIONS"
  for (const std::string_view line : SplitAt(mounts, "\n")) {
    const std::vector<std::string_view> words = SplitAt(line, " ");
    if (words.size() < 10) continue;
    const std::string_view type = words[words.size() - 3];
    const bool v1 = type == "cgroup" && ListHas(words.back(), controller);
    if (!v1 && type != "cgroup2") continue;
    fs::path folder = root / fs::path(words[4]).relative_path();
    folders.push_back(folder);
    // A container has only its own subtree mounted.
    const fs::path below =
        CgroupOf(root, v1 ? controller : "").lexically_relative(words[3]);
    for (const fs::path& part : below) {
      if (part == "." || part == "..") break;
      folders.push_back(folder /= part);
    }
  }
  return folders;
}

// Parses a list such as "0-3,8".
std::set<int> ParseCpuList(std::string_view list) {
  std::set<int> cpus;
  for (const std::string_view range : SplitAt(list, ",\n")) {
    const size_t dash = range.find('-');
    const auto first = ParseNumber<uint16_t>(range.substr(0, dash));
    const auto last = ParseNumber<uint16_t>(range.substr(dash + 1));
    if (!first || !last) continue;
    for (int cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpu);
  }
  return cpus;
}

std::set<int> AllowedCpus(const fs::path& root) {
  std::set<int> cpus = ParseCpuList(
      FieldOf(ReadOrEmpty(root / "proc/self/status"), "Cpus_allowed_list:"));
  // Some sandboxes leave that field out.
  if (cpu_set_t mask;
      cpus.empty() && sched_getaffinity(0, sizeof mask, &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) cpus.insert(cpu);
    }
  }
  const std::set<int> online =
      ParseCpuList(ReadOrEmpty(root / "sys/devices/system/cpu/online"));
  if (online.empty()) return cpus;
  std::erase_if(cpus, [&online](int cpu) { return !online.contains(cpu); });
  return cpus;
}

int64_t AllowedPhysicalCores(const fs::path& root) {
  std::set<int> cores;  // A core is named by its first hardware thread.
  for (const int cpu : AllowedCpus(root)) {
    const std::set<int> siblings = ParseCpuList(
        ReadOrEmpty(root / fmt::format("sys/devices/system/cpu/cpu{}", cpu) /
                    "topology/thread_siblings_list"));
    cores.insert(siblings.empty() ? cpu : *siblings.begin());
  }
  return static_cast<int64_t>(cores.size());
}

// The cgroup's CPU quota in cores, rounded up so that none of it goes unused.
int64_t CoreQuota(const fs::path& cgroup) {
  // With cgroups v1 or v2, these files add up to "QUOTA PERIOD".
  const std::string text = ReadOrEmpty(cgroup / "cpu.max") +
                           ReadOrEmpty(cgroup / "cpu.cfs_quota_us") +
                           ReadOrEmpty(cgroup / "cpu.cfs_period_us");
  const std::vector<std::string_view> words = SplitAt(text, " \n");
  if (words.size() != 2) return kUnlimited;
  const int64_t quota = ParseAmount(words[0]).value_or(0);
  const int64_t period = ParseAmount(words[1]).value_or(0);
  return quota > 0 && period > 0 ? DivideUp(quota, period) : kUnlimited;
}

int64_t MemoryHeadroom(const fs::path& cgroup) {
  const std::string stat = ReadOrEmpty(cgroup / "memory.stat");
  const auto file = [&cgroup](const char* name) {
    return ParseAmount(ReadOrEmpty(cgroup / name));
  };
  const auto field = [&stat](const std::string& key) {
    return ParseAmount(FieldOf(stat, key));
  };
  int64_t limit = kUnlimited;
  for (const std::optional<int64_t>& bound :
       {file("memory.max"), file("memory.high"), file("memory.limit_in_bytes"),
        field("hierarchical_memory_limit")}) {
    limit = std::min(limit, bound.value_or(kUnlimited));
  }
  const std::optional<int64_t> v1_usage = file("memory.usage_in_bytes");
  const int64_t usage = v1_usage.value_or(file("memory.current").value_or(0));
  const std::string prefix = v1_usage ? "total_" : "";
  const int64_t cache = field(prefix + "active_file").value_or(0) +
                        field(prefix + "inactive_file").value_or(0);
  return limit - std::clamp<int64_t>(usage - cache, 0, limit);
}

}  // namespace

int UsableCores(const fs::path& root) {
  int64_t cores = AllowedPhysicalCores(root);
  for (const fs::path& cgroup : CgroupFolders(root, "cpu")) {
    cores = std::min(cores, CoreQuota(cgroup));
  }
  return static_cast<int>(std::max<int64_t>(cores, 1));
}

int64_t AvailableMemoryBytes(const fs::path& root) {
  const std::optional<int64_t> kibibytes =
      ParseAmount(FieldOf(ReadOrEmpty(root / "proc/meminfo"), "MemAvailable:"));
  int64_t bytes = kibibytes ? *kibibytes * 1024
                            : sysconf(_SC_AVPHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const fs::path& cgroup : CgroupFolders(root, "memory")) {
    bytes = std::min(bytes, MemoryHeadroom(cgroup));
  }
  return bytes;
}

std::optional<ProcessMemory> OwnMemory() {
  const std::string status = ReadOrEmpty("/proc/self/status");
  if (status.empty()) return std::nullopt;
  const auto bytes = [&status](std::string_view key) {
    return ParseAmount(FieldOf(status, key)).value_or(0) * 1024;
  };
  return ProcessMemory{bytes("RssAnon:"), bytes("VmData:"), bytes("VmSize:")};
}

int64_t RoomUnderResourceLimits(const ProcessMemory& memory) {
  const auto limit_of = [](int resource) {
    rlimit limit{.rlim_cur = RLIM_INFINITY};
    getrlimit(resource, &limit);
    return static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, kUnlimited));
  };
  return std::min(limit_of(RLIMIT_DATA) - memory.data,
                  limit_of(RLIMIT_AS) - memory.mapped);
}

void RaiseOpenFileLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace quire
