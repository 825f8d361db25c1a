// A heartbeat tells a worker's supervisor that the worker is not frozen, and
// which stage it has reached. All ranks of a host write to one pipe, a line per
// heartbeat: "RANK STAGE MILLISECONDS".

#ifndef QUIRE_COMMON_PROCESS_HEARTBEAT_H_
#define QUIRE_COMMON_PROCESS_HEARTBEAT_H_

#include <chrono>
#include <cstdint>
#include <vector>

namespace quire {

// The furthest stage that a worker process has reached.
enum class WorkerStage : uint8_t {
  kStarting,
  kLoaded,
  kServing,
  kDismissed,  // The scheduler has shut down, and the worker will exit.
};

// The timeout for a worker that is starting or exiting, and so sends no
// heartbeats.
inline constexpr std::chrono::seconds kMaxHeartbeatGap{60};

struct Heartbeat {
  int rank = 0;
  WorkerStage stage = WorkerStage::kStarting;
  // The worker counts as frozen if no other heartbeat follows in this time.
  std::chrono::milliseconds timeout{0};
};

// Both ends of the pipe must be non-blocking. A full pipe drops the heartbeat.
void SendHeartbeat(int fd, const Heartbeat& heartbeat);
std::vector<Heartbeat> ReadHeartbeats(int fd);

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_HEARTBEAT_H_
