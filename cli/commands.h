// The commands of `quire`. Each takes the arguments after its name and returns
// the exit code, with results on stdout and all else on stderr.

#ifndef QUIRE_CLI_COMMANDS_H_
#define QUIRE_CLI_COMMANDS_H_

#include "common/flags/command.h"

namespace quire::cli {

// Exit codes in addition to kExitFailure and kExitUsage.
inline constexpr int kExitNotReady = 3;        // From `quire status`.
inline constexpr int kExitSomeRowsFailed = 4;  // From `quire batch`.

int RunServe(const Arguments& arguments);
int RunWorkers(const Arguments& arguments);
int RunGenerate(const Arguments& arguments);
int RunChat(const Arguments& arguments);
int RunBatch(const Arguments& arguments);
int RunBench(const Arguments& arguments);
int RunStatus(const Arguments& arguments);

}  // namespace quire::cli

#endif  // QUIRE_CLI_COMMANDS_H_
