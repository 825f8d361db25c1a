#include "tests/gpu_check/bench/commands.h"

#include <iostream>
#include <string_view>

#include "common/status.h"
#include "common/text.h"

namespace quire::gpu_check {

bool Command::Takes(int required, int optional) const {
  const int count = numbers.size();
  if (count < required || count > required + optional) return false;
  for (int i = 0; i < count; ++i) {
    if (numbers[i] < (i < required ? 1 : 0)) return false;
  }
  return true;
}

std::vector<Command> ParseCommands(std::span<char* const> words) {
  std::vector<Command> commands(1);
  for (const std::string_view word : words) {
    if (word == "then") {
      commands.emplace_back();
    } else if (commands.back().name.empty()) {
      commands.back().name = word;
    } else {
      commands.back().numbers.push_back(ParseNumber<int>(word).value_or(-1));
    }
  }
  return commands;
}

int RunCommands(
    std::span<const Command> commands,
    const std::function<absl::StatusOr<std::string>(const Command&)>& run) {
  for (const Command& command : commands) {
    const absl::StatusOr<std::string> json = run(command);
    if (!json.ok()) {
      std::cerr << MessageOf(json.status()) << "\n";
      return 1;
    }
    std::cout << *json << "\n" << std::flush;
  }
  return 0;
}

}  // namespace quire::gpu_check
