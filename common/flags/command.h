// Parses a command line into the variables that its flags are bound to. CLI11
// stays behind this header, because it is slow to compile. No flag is read from
// the environment, where Kubernetes puts QUIRE_* variables of its own.

#ifndef QUIRE_COMMON_FLAGS_COMMAND_H_
#define QUIRE_COMMON_FLAGS_COMMAND_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/flags/flag.h"

namespace quire {

// Exit codes of every program.
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

using Arguments = std::vector<std::string>;  // Without the program's name.

struct FlagGroup {
  std::string title;  // The group's heading in --help.
  FlagList flags;
};

struct Command {
  std::string name;  // "quire serve".
  std::string summary;
  std::string example;
  std::vector<FlagGroup> groups;
};

// Returns an exit code if the program should end now, after printing help or
// the version on stdout, or a usage error on stderr. If a flag is given twice,
// its last value counts.
std::optional<int> Parse(const Command& command, const Arguments& arguments);

// Prints a usage error, and returns kExitUsage.
int UsageError(std::string_view command_name, std::string_view problem);

// What --version prints.
std::string VersionLine();

}  // namespace quire

#endif  // QUIRE_COMMON_FLAGS_COMMAND_H_
