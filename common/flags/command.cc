#include "common/flags/command.h"

#include <iostream>
#include <map>

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"
#include "common/version.h"
#include "fmt/core.h"

namespace quire {
namespace {

struct DeclaredFlag {
  const Flag* flag;
  const CLI::Option* option;
};

using FlagsByName = std::map<std::string, DeclaredFlag>;

CLI::Option* Declare(const Flag& flag, const std::string& title,
                     CLI::App& app) {
  const std::string fallback = flag.get();
  CLI::Option* option = nullptr;
  if (flag.value_name.empty() && !flag.positional()) {
    option = app.add_flag(flag.name);
  } else {
    option = app.add_option(flag.name)->type_name(flag.value_name);
  }
  option->description(fallback.empty()
                          ? flag.help
                          : fmt::format("{} [{}]", flag.help, fallback));
  if (!flag.positional()) option->take_all()->group(title);
  return option->required(flag.required);
}

// Stores the values that were given, and returns the first problem, if any.
std::optional<std::string> Store(const FlagsByName& flags) {
  for (const auto& [name, declared] : flags) {
    const Flag& flag = *declared.flag;
    for (const std::string& text : declared.option->results()) {
      if (!flag.set(text)) {
        return fmt::format("{} must be {}, not \"{}\"", name, flag.expected,
                           text);
      }
    }
    for (const std::string& excluded : flag.excludes) {
      if (declared.option->count() > 0 &&
          flags.at(excluded).option->count() > 0) {
        return fmt::format("{} cannot be used with {}", name, excluded);
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<int> Parse(const Command& command, const Arguments& arguments) {
  CLI::App app(command.summary + "\n", command.name);
  app.footer("Example:\n  " + command.example);
  app.get_formatter()->column_width(34);
  app.set_version_flag("--version", VersionLine(),
                       "Print the version and exit");
  FlagsByName flags;
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      flags[flag.name] = {&flag, Declare(flag, group.title, app)};
    }
  }
  try {
    app.parse(Arguments(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::Error& error) {
    return UsageError(command.name, error.what());
  }
  if (const auto problem = Store(flags)) {
    return UsageError(command.name, *problem);
  }
  return std::nullopt;
}

int UsageError(std::string_view command_name, std::string_view problem) {
  std::cerr << fmt::format("{0}: {1}\nSee `{0} --help`.\n", command_name,
                           problem);
  return kExitUsage;
}

std::string VersionLine() { return fmt::format("quire {}", Version()); }

}  // namespace quire
