// Starts, watches and stops child processes. A child's exit is reported as an
// event, and the caller decides whether to stop the rest or start it again.

#ifndef QUIRE_CLI_SERVE_SUPERVISOR_H_
#define QUIRE_CLI_SERVE_SUPERVISOR_H_

#include <sys/types.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "common/files.h"

namespace quire::cli {

// How long a service may take to stop when told to stop at once.
inline constexpr std::chrono::seconds kStopGrace{20};
// The shorter limit after a failure, when there is nothing left to finish.
inline constexpr std::chrono::seconds kFailureGrace{2};

struct ChildSpec {
  std::string name;  // For messages.
  std::filesystem::path program;
  std::vector<std::string> arguments;
  // These stay open in the child, under the same numbers.
  std::vector<int> inherited_fds;
  // Added to our environment. Unlike arguments, no other user can read them.
  std::map<std::string, std::string> variables;
};

struct Pipe {
  FileDescriptor read_end;
  FileDescriptor write_end;
};

// `flags` are pipe2's. A child inherits an end only if its ChildSpec says so.
absl::StatusOr<Pipe> MakePipe(int flags = 0);

struct ChildExit {
  std::string name;
  int code = 0;
  int signal = 0;  // The signal that killed the child, or 0.

  bool succeeded() const { return code == 0 && signal == 0; }
  // A stop signal may reach a child before it has a handler for it.
  bool stopped_cleanly() const {
    return succeeded() || signal == SIGTERM || signal == SIGINT;
  }
  // Names the child and how it ended.
  absl::Status AsError() const;
};

// Children write their stdout to our stderr. Each has a process group of its
// own, so that a signal to ours leaves the order of the shutdown to us. The
// kernel kills them when the thread that started them ends, however it ends.
// Use this class from the main thread only.
class Supervisor {
 public:
  using Clock = std::chrono::steady_clock;

  // Tools such as `timeout` signal both a process and its group. Signals this
  // close together count as one request, not as a second, more urgent one.
  static constexpr std::chrono::milliseconds kDuplicateSignalWindow{500};

  struct Event {
    enum class Kind { kStopSignal, kChildEnded, kReadable, kTimeout };

    Kind kind = Kind::kTimeout;
    int signal = 0;  // For kStopSignal.
    ChildExit exit;  // For kChildEnded.
    int fd = -1;     // For kReadable.
  };

  // From now on SIGTERM, SIGINT and SIGHUP arrive only as events, for the rest
  // of the process's life. Call it before starting any thread.
  static absl::StatusOr<std::unique_ptr<Supervisor>> Create();

  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor();  // Kills the children that are left.

  absl::Status Start(const ChildSpec& spec);

  // Sleeps until something happens. `fd`, unless negative, is watched too.
  Event Wait(int fd = -1, std::optional<Clock::time_point> deadline = {}) {
    return WaitForEither(fd, -1, deadline);
  }
  Event WaitForEither(int fd, int other_fd,
                      std::optional<Clock::time_point> deadline);

  // Signals the child of that name, or all children, and returns how many were
  // signalled. Signal 0 only counts them.
  int Signal(const std::optional<std::string>& name, int signal) const;

  // Sends SIGINT, which a service takes as "stop at once", to the child of that
  // name, or to all, and waits for them. Kills them after `grace`, or on
  // another stop signal. Fails if any child ends badly meanwhile.
  absl::Status Stop(Clock::duration grace,
                    const std::optional<std::string>& name = {});

  bool has_children() const { return !children_.empty(); }

 private:
  struct Child {
    std::string name;
    pid_t pid;
  };

  explicit Supervisor(FileDescriptor signals) : signals_(std::move(signals)) {}

  int TakeStopSignal() const;
  std::optional<ChildExit> Reap();

  FileDescriptor signals_;
  std::vector<Child> children_;
};

// Whether a stop signal cuts short a drain that began at `began`.
inline bool EndsDrain(int signal, Supervisor::Clock::time_point began) {
  return signal == SIGINT ||
         Supervisor::Clock::now() > began + Supervisor::kDuplicateSignalWindow;
}

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_SUPERVISOR_H_
