// What this process may use of its host: the hardware, narrowed by CPU affinity
// and by cgroup limits (v1 or v2).

#ifndef QUIRE_COMMON_PROCESS_HOST_LIMITS_H_
#define QUIRE_COMMON_PROCESS_HOST_LIMITS_H_

#include <cstdint>
#include <filesystem>

namespace quire {

// In both functions, `root` is the folder that holds /proc and /sys.

// How many threads can compute at once: one per physical core, and at least 1.
int UsableCores(const std::filesystem::path& root = "/");

// How many more bytes could be used now, counting reclaimable file cache.
int64_t AvailableMemoryBytes(const std::filesystem::path& root = "/");

// Lets this process have as many descriptors as its hard limit allows.
void RaiseOpenFileLimit();

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_HOST_LIMITS_H_
