// How the scheduler divides its file descriptors, so that clients cannot take
// those that workers, files and logs need.

#ifndef QUIRE_COMMON_PROCESS_DESCRIPTORS_H_
#define QUIRE_COMMON_PROCESS_DESCRIPTORS_H_

#include <sys/resource.h>

#include <algorithm>
#include <cstddef>

namespace quire {

// The soft limit, which another process may change at any time.
inline size_t OpenFileLimit() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur;
}

// For peers of the workers' port that have not shown the secret yet.
constexpr size_t DescriptorsForJoining(size_t limit) {
  return std::clamp<size_t>(limit / 16, 16, 512);
}

// For the connections of both client ports.
constexpr size_t DescriptorsForClients(size_t limit) {
  // The process has about 25 of its own, and one for each worker.
  const size_t own = std::clamp<size_t>(limit / 8, 64, 512);
  return limit - std::min(limit / 2, own + DescriptorsForJoining(limit));
}

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_DESCRIPTORS_H_
