// A heartbeat tells a supervisor that its child is not frozen, and how far the
// child has got. It is a line on a pipe: "RANK STAGE MILLISECONDS [MODEL]". All
// ranks of a host share one pipe, and a scheduler has its own.

#ifndef QUIRE_COMMON_PROCESS_HEARTBEAT_H_
#define QUIRE_COMMON_PROCESS_HEARTBEAT_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace quire {

// The furthest stage that a worker process has reached.
enum class WorkerStage : uint8_t {
  kStarting,
  kLoaded,
  kServing,
  kDismissed,  // The scheduler has shut down, and the worker will exit.
};

// How often a watcher looks for signs of life. Each look counts as this much
// time, however late it is. So when watcher and watched are stopped together,
// by a signal, a cgroup's freezer or a paused machine, no timeout runs out.
inline constexpr std::chrono::milliseconds kHeartbeatPeriod{500};

// The timeout for a child that is starting or exiting, and so sends no
// heartbeats.
inline constexpr std::chrono::seconds kMaxHeartbeatGap{60};

struct Heartbeat {
  int rank = 0;
  WorkerStage stage = WorkerStage::kStarting;
  // The child counts as frozen if no other heartbeat follows in this time.
  std::chrono::milliseconds timeout{0};
  // From a scheduler: the identity of its model, once that is known.
  std::string model;
};

// Both ends of the pipe must be non-blocking. A full pipe drops the heartbeat.
void SendHeartbeat(int fd, const Heartbeat& heartbeat);
std::vector<Heartbeat> ReadHeartbeats(int fd);

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_HEARTBEAT_H_
