// The functions through which the commands print. Text from models, servers and
// files passes through here, so none of it can send control sequences to a
// terminal.

#ifndef QUIRE_CLI_OUTPUT_H_
#define QUIRE_CLI_OUTPUT_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "fmt/core.h"

namespace quire::cli {

// As Printable, for text of many lines: tabs and newlines stay, and carriage
// returns go.
std::string ForTerminal(std::string_view text);

// Writes to stdout and flushes. The bytes are unchanged unless stdout is a
// terminal. Fails if the pipe is closed or the disk is full.
absl::Status PrintResult(std::string_view text);

// As PrintResult, but does not wait for a reader that has stopped, and ignores
// failure.
void PrintInBackground(std::string_view text);

// As PrintResult, but clears a terminal's screen first.
absl::Status PrintScreen(std::string_view text);

// Writes a line to stderr.
void PrintNote(std::string_view line);

// Writes part of a line to stderr, dimmed on a terminal.
void PrintAside(std::string_view text);

// Writes a ProgressBar's text to stderr. A bar is erased when anything else is
// printed.
void PrintProgress(const std::string& text);

// A command's last line, with its newline.
std::string ErrorLine(const absl::Status& error);

// Returns 0 for OK; otherwise prints the error and returns kExitFailure.
int ExitCodeOf(const absl::Status& status);

// Formats a line of a report: a label, and a value in the second column.
template <typename... Args>
std::string ReportLine(std::string_view label,
                       fmt::format_string<Args...> format, Args&&... args) {
  return fmt::format("{:<21}{}\n", label,
                     fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace quire::cli

#endif  // QUIRE_CLI_OUTPUT_H_
