#ifndef QUIRE_COMMON_GRAMMAR_CHECKER_CHECKER_H_
#define QUIRE_COMMON_GRAMMAR_CHECKER_CHECKER_H_

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string_view>

#include "absl/status/status.h"
#include "common/files.h"

namespace quire::grammar {

// Decides whether rank 0 may be given a client's grammar, by compiling it in a
// child process. A short grammar can make llguidance overflow its stack, or run
// and allocate without end, and only a process can be stopped in time.
//
// The child is quire-grammar, from this program's folder. The first check
// starts it, and it lasts until a grammar breaks a limit. Not thread-safe.
class Checker {
 public:
  static constexpr std::chrono::milliseconds kMaxCpuTime{2000};

  Checker() = default;
  Checker(const Checker&) = delete;
  Checker& operator=(const Checker&) = delete;
  ~Checker() { Stop(); }

  // InvalidArgument says what is wrong with the grammar, and DeadlineExceeded
  // that `cpu_time` was too little. Any other error is not the grammar's fault.
  absl::Status Check(std::string_view grammar,
                     std::chrono::milliseconds cpu_time = kMaxCpuTime);

 private:
  absl::Status Start();
  void Stop();

  // Returns nothing if the child does not answer.
  std::optional<absl::Status> Ask(std::string_view grammar,
                                  std::chrono::milliseconds cpu_time);

  pid_t child_ = 0;
  FileDescriptor socket_;
};

}  // namespace quire::grammar

#endif  // QUIRE_COMMON_GRAMMAR_CHECKER_CHECKER_H_
