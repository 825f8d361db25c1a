// The command line of a benchmark program: commands, separated by "then". They
// share a process, since starting CUDA takes longer than most of them.

#ifndef QUIRE_TESTS_GPU_CHECK_BENCH_COMMANDS_H_
#define QUIRE_TESTS_GPU_CHECK_BENCH_COMMANDS_H_

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace quire::gpu_check {

struct Command {
  std::string name;
  std::vector<int> numbers;  // -1 for a word that is no number.

  // Whether it has `required` positive numbers, and then up to `optional` that
  // may also be 0.
  bool Takes(int required, int optional = 0) const;
  // 0 for one that was left out.
  int operator[](size_t index) const {
    return index < numbers.size() ? numbers[index] : 0;
  }
};

// At least one, though its name may be empty.
std::vector<Command> ParseCommands(std::span<char* const> words);

// Prints each command's line of JSON as soon as it has it, and stops at the
// first error. Returns the program's exit status.
int RunCommands(
    std::span<const Command> commands,
    const std::function<absl::StatusOr<std::string>(const Command&)>& run);

}  // namespace quire::gpu_check

#endif  // QUIRE_TESTS_GPU_CHECK_BENCH_COMMANDS_H_
