// `quire`: starts and supervises the services, and is a gRPC client of them.

#include <array>
#include <csignal>
#include <string>
#include <string_view>

#include "cli/commands.h"
#include "cli/output.h"
#include "fmt/core.h"

namespace quire::cli {
namespace {

struct Subcommand {
  std::string_view name;
  std::string_view summary;
  int (*run)(const Arguments&);
};

constexpr std::array<Subcommand, 7> kSubcommands = {{
    {"serve", "Serve a model over gRPC and HTTP", RunServe},
    {"workers", "Run this host's ranks for a scheduler elsewhere", RunWorkers},
    {"generate", "Stream the answer to a prompt", RunGenerate},
    {"chat", "Hold a conversation in the terminal", RunChat},
    {"batch", "Answer a file of prompts", RunBatch},
    {"bench", "Measure throughput and latency under load", RunBench},
    {"status", "Show a server's ranks, queue and KV pool", RunStatus},
}};

std::string Help() {
  std::string help =
      "Quire, an inference server for language models.\n\n"
      "Usage: quire COMMAND [OPTIONS]\n\nCommands:\n";
  for (const Subcommand& command : kSubcommands) {
    help += fmt::format("  {:<10}{}\n", command.name, command.summary);
  }
  return help +
         "\nEach command has --help and --version.\n\n"
         "Example:\n  quire generate \"Why is the sky blue?\"\n";
}

int Run(const Arguments& arguments) {
  if (arguments.empty()) {
    PrintNote(Help());
    return kExitUsage;
  }
  const std::string& name = arguments.front();
  if (name == "help" && arguments.size() > 1 && arguments[1] != "help") {
    return Run({arguments[1], "--help"});
  }
  if (name == "--help" || name == "-h" || name == "help") {
    return ExitCodeOf(PrintResult(Help()));
  }
  if (name == "--version") return ExitCodeOf(PrintResult(VersionLine() + "\n"));
  for (const Subcommand& command : kSubcommands) {
    if (command.name == name) {
      return command.run({arguments.begin() + 1, arguments.end()});
    }
  }
  return UsageError("quire", fmt::format("there is no command \"{}\"", name));
}

}  // namespace
}  // namespace quire::cli

int main(int argc, char** argv) {
  // A closed pipe must not end us before a private server is cleaned up.
  std::signal(SIGPIPE, SIG_IGN);
  // Reaching `ulimit -f` must not end us in the middle of writing a row.
  std::signal(SIGXFSZ, SIG_IGN);
  return quire::cli::Run({argv + 1, argv + argc});
}
