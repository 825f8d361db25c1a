#include "common/grammar/checker/checker.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <string>
#include <utility>

#include "common/grammar/checker/protocol.h"
#include "common/grammar/limits.h"
#include "common/process/own_folder.h"
#include "common/status.h"
#include "common/text.h"

namespace quire::grammar {
namespace {

// For a child that is frozen, or gets no CPU, and so never times itself out.
constexpr timeval kPatience = {.tv_sec = 60};

}  // namespace

absl::Status Checker::Check(std::string_view grammar,
                            std::chrono::milliseconds cpu_time) {
  if (grammar.size() > kMaxHeapBytes / 4) {
    return InvalidArgument("it is larger than {}",
                           FormatBytes(kMaxHeapBytes / 4));
  }
  // Something may have killed the child since the last check.
  for (int attempt = 0; attempt < 2; ++attempt) {
    if (child_ == 0) QUIRE_RETURN_IF_ERROR(Start());
    if (auto verdict = Ask(grammar, cpu_time)) return *std::move(verdict);
    Stop();
  }
  return Unavailable("quire-grammar did not answer");
}

absl::Status Checker::Start() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return Unavailable("{}", MessageOf(ErrnoError("cannot make a socket")));
  }
  FileDescriptor ours(ends[0]);
  const FileDescriptor theirs(ends[1]);
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(ours.get(), SOL_SOCKET, option, &kPatience, sizeof kPatience);
  }

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  // It must not keep a client's connection or a port open.
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  std::string program = OwnFolder() / "quire-grammar";
  const std::array<char*, 2> arguments = {program.data(), nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, program.c_str(), &actions, nullptr,
                                arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    errno = error;
    return Unavailable("{}", MessageOf(ErrnoError("cannot run quire-grammar")));
  }
  child_ = child;
  socket_ = std::move(ours);
  return absl::OkStatus();
}

void Checker::Stop() {
  if (child_ == 0) return;
  kill(child_, SIGKILL);
  while (waitpid(child_, nullptr, 0) < 0 && errno == EINTR) {
  }
  child_ = 0;
  socket_ = FileDescriptor();
}

std::optional<absl::Status> Checker::Ask(std::string_view grammar,
                                         std::chrono::milliseconds cpu_time) {
  const Question question = {static_cast<uint32_t>(cpu_time.count()),
                             static_cast<uint32_t>(grammar.size())};
  Answer answer{};
  if (!SendAll(socket_.get(), &question, sizeof question) ||
      !SendAll(socket_.get(), grammar.data(), grammar.size()) ||
      !ReceiveAll(socket_.get(), &answer, sizeof answer) ||
      answer.size > kMaxAnswerSize) {
    return std::nullopt;
  }
  std::string text(answer.size, '\0');
  if (!ReceiveAll(socket_.get(), text.data(), text.size())) return std::nullopt;
  if (answer.verdict > Verdict::kInvalid) Stop();
  switch (answer.verdict) {
    case Verdict::kValid:
      return absl::OkStatus();
    case Verdict::kInvalid:
      return InvalidArgument("{}", text);
    case Verdict::kOutOfTime:
      return DeadlineExceeded("compiling it takes more than {} ms",
                              cpu_time.count());
    case Verdict::kOutOfStack:
      return InvalidArgument("it nests too deeply");
    case Verdict::kOutOfMemory:
      return InvalidArgument("compiling it takes more than {} of memory",
                             FormatBytes(kMaxHeapBytes));
  }
  return std::nullopt;
}

}  // namespace quire::grammar
