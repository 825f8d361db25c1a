// What a worker tells its supervisor, over a pipe that all of a host's ranks
// share: how far it has come, and that it is not frozen. A pulse is one line,
// "RANK STAGE MILLISECONDS".

#ifndef QUIRE_COMMON_PROCESS_HEARTBEAT_H_
#define QUIRE_COMMON_PROCESS_HEARTBEAT_H_

#include <chrono>
#include <cstdint>
#include <vector>

namespace quire {

// The furthest that a process has come.
enum class WorkerStage : uint8_t {
  kStarting,
  kLoaded,
  kServing,
  kDismissed,  // Its scheduler has shut down, and it is about to exit.
};

// The patience with a process that is starting or exiting, and has no pulse.
inline constexpr std::chrono::seconds kLongestPulseGap{60};

struct Pulse {
  int rank = 0;
  WorkerStage stage = WorkerStage::kStarting;
  // With no other pulse in this time, the process is frozen.
  std::chrono::milliseconds patience{0};
};

// Both ends of the pipe must be non-blocking. A full pipe drops the pulse.
void SendPulse(int fd, const Pulse& pulse);
std::vector<Pulse> TakePulses(int fd);

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_HEARTBEAT_H_
