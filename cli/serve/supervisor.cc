#include "cli/serve/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <limits>
#include <utility>

#include "common/status.h"

namespace quire::cli {
namespace {

using Kind = Supervisor::Event::Kind;

constexpr int kCannotExecute = 127;

// A null-terminated array for execve, which is valid as long as `words` is.
std::vector<char*> PointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1, nullptr);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

std::vector<std::string> EnvironmentOf(const ChildSpec& spec) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string name(*entry, std::strcspn(*entry, "="));
    if (!spec.variables.contains(name)) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : spec.variables) {
    entries.push_back(fmt::format("{}={}", name, value));
  }
  return entries;
}

// Runs between fork and exec, so it may not allocate.
[[noreturn]] void BecomeChild(pid_t parent,
                              const std::vector<int>& inherited_fds,
                              char** argv, char** environment) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(kCannotExecute);
  setpgid(0, 0);
  // The child's process group is in the background, but must still log to the
  // terminal.
  std::signal(SIGTTOU, SIG_IGN);
  std::signal(SIGTERM, SIG_DFL);
  std::signal(SIGINT, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  for (const int fd : inherited_fds) fcntl(fd, F_SETFD, 0);
  execve(argv[0], argv, environment);
  _exit(kCannotExecute);
}

const char* LikelyCause(int signal) {
  if (signal == SIGKILL) return ", perhaps for lack of memory";
  // Reading a mapped file past its end raises SIGBUS.
  if (signal == SIGBUS) {
    return ", perhaps because a file changed while the model was being loaded";
  }
  return "";
}

int MillisecondsUntil(Supervisor::Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(
      deadline - Supervisor::Clock::now());
  return static_cast<int>(
      std::clamp<int64_t>(left.count(), 0, std::numeric_limits<int>::max()));
}

}  // namespace

absl::StatusOr<Pipe> MakePipe(int flags) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | flags) != 0) {
    return ErrnoError("cannot make a pipe");
  }
  return Pipe{FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

absl::Status ChildExit::AsError() const {
  if (signal != 0) {
    return Aborted("{} was killed by signal {} ({}){}", name, signal,
                   strsignal(signal), LikelyCause(signal));
  }
  if (code == 0) return Aborted("{} exited unexpectedly", name);
  return Aborted("{} exited with code {}; its own message above says why", name,
                 code);
}

absl::StatusOr<std::unique_ptr<Supervisor>> Supervisor::Create() {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int signal : {SIGCHLD, SIGTERM, SIGINT}) {
    sigaddset(&watched, signal);
  }
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&watched, SIGHUP);  // nohup
  // If SIGCHLD were inherited as ignored, exit codes would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &watched, nullptr);
  FileDescriptor signals(signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals.valid()) return ErrnoError("cannot watch signals");
  return std::unique_ptr<Supervisor>(new Supervisor(std::move(signals)));
}

Supervisor::~Supervisor() {
  Signal(std::nullopt, SIGKILL);
  for (const Child& child : children_) waitpid(child.pid, nullptr, 0);
}

absl::Status Supervisor::Start(const ChildSpec& spec) {
  const std::string action = "cannot run " + spec.program.string();
  if (access(spec.program.c_str(), X_OK) != 0) return ErrnoError(action);
  std::vector<std::string> words = spec.arguments;
  words.insert(words.begin(), spec.program);
  std::vector<std::string> entries = EnvironmentOf(spec);
  std::vector<char*> argv = PointersTo(words);
  std::vector<char*> environment = PointersTo(entries);

  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid < 0) return ErrnoError(action);
  if (pid == 0) {
    BecomeChild(parent, spec.inherited_fds, argv.data(), environment.data());
  }
  children_.push_back({spec.name, pid});
  return absl::OkStatus();
}

Supervisor::Event Supervisor::WaitForEither(
    int fd, int other_fd, std::optional<Clock::time_point> deadline) {
  std::array<pollfd, 3> watched = {
      {{signals_.get(), POLLIN, 0}, {fd, POLLIN, 0}, {other_fd, POLLIN, 0}}};
  while (true) {
    // A signal comes first: it may be the reason why a child ended.
    if (const int signal = TakeStopSignal()) return {Kind::kStopSignal, signal};
    if (auto exit = Reap()) return {Kind::kChildEnded, 0, *std::move(exit)};
    for (const pollfd& source : {watched[1], watched[2]}) {
      if (source.revents != 0) {
        return {.kind = Kind::kReadable, .fd = source.fd};
      }
    }
    const int timeout = deadline ? MillisecondsUntil(*deadline) : -1;
    if (poll(watched.data(), watched.size(), timeout) == 0) {
      return {Kind::kTimeout};
    }
  }
}

absl::Status Supervisor::Stop(Clock::duration grace,
                              const std::optional<std::string>& name) {
  const Clock::time_point start = Clock::now();
  std::optional<Clock::time_point> deadline = start + grace;
  absl::Status status;
  Signal(name, SIGINT);
  while (Signal(name, 0) > 0) {
    const Event event = Wait(-1, deadline);
    if (event.kind == Kind::kChildEnded) {
      if (event.exit.stopped_cleanly()) continue;
      status.Update(deadline ? event.exit.AsError()
                             : Aborted("{} had not stopped, and was killed",
                                       event.exit.name));
    } else if (event.kind == Kind::kTimeout ||
               Clock::now() > start + kDuplicateSignalWindow) {
      Signal(name, SIGKILL);
      deadline.reset();
    }
  }
  return status;
}

int Supervisor::Signal(const std::optional<std::string>& name,
                       int signal) const {
  int count = 0;
  for (const Child& child : children_) {
    if (name && child.name != *name) continue;
    kill(child.pid, signal);
    ++count;
  }
  return count;
}

int Supervisor::TakeStopSignal() const {
  signalfd_siginfo info{};
  while (read(signals_.get(), &info, sizeof info) > 0) {
    if (info.ssi_signo != SIGCHLD) return static_cast<int>(info.ssi_signo);
  }
  return 0;
}

std::optional<ChildExit> Supervisor::Reap() {
  for (auto child = children_.begin(); child != children_.end(); ++child) {
    int status = 0;
    if (waitpid(child->pid, &status, WNOHANG) != child->pid) continue;
    ChildExit exit{child->name, WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                   WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    children_.erase(child);
    return exit;
  }
  return std::nullopt;
}

}  // namespace quire::cli
