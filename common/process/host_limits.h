// What this process may use of its host: the hardware, narrowed by CPU affinity
// and by cgroup limits (v1 or v2).

#ifndef QUIRE_COMMON_PROCESS_HOST_LIMITS_H_
#define QUIRE_COMMON_PROCESS_HOST_LIMITS_H_

#include <cstdint>
#include <filesystem>
#include <optional>

namespace quire {

// In both functions, `root` is the folder that holds /proc and /sys.

// How many threads can compute at once: one per physical core, and at least 1.
int UsableCores(const std::filesystem::path& root = "/");

// How many more bytes could be used now, counting reclaimable file cache.
int64_t AvailableMemoryBytes(const std::filesystem::path& root = "/");

// What a process has, in bytes.
struct ProcessMemory {
  int64_t anonymous = 0;  // Resident, and backed by no file.
  int64_t data = 0;       // What RLIMIT_DATA counts.
  int64_t mapped = 0;     // What RLIMIT_AS counts.
};

// Returns nothing if /proc cannot be read.
std::optional<ProcessMemory> OwnMemory();

// How many more bytes those two limits allow a process that has `memory`.
int64_t RoomUnderResourceLimits(const ProcessMemory& memory);

// Lets this process have as many descriptors as its hard limit allows.
void RaiseOpenFileLimit();

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_HOST_LIMITS_H_
