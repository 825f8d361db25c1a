#include "cli/output.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "common/escape.h"
#include "common/flags/command.h"
#include "common/log.h"
#include "common/process/background_writer.h"
#include "common/status.h"

namespace quire::cli {
namespace {

bool StdoutIsTerminal() {
  static const bool terminal = isatty(STDOUT_FILENO) != 0;
  return terminal;
}

std::atomic<bool> bar_is_shown = false;

void EraseBar() {
  if (bar_is_shown.exchange(false)) std::fputs("\r\x1b[K", stderr);
}

absl::Status WriteStdout(std::string_view text) {
  if (StdoutIsTerminal()) EraseBar();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() ||
      std::fflush(stdout) != 0) {
    return ErrnoError("cannot write to stdout");
  }
  return absl::OkStatus();
}

void WriteStderr(const std::string& text) {
  FlushLog();
  EraseBar();
  std::fputs(text.c_str(), stderr);
}

}  // namespace

std::string ForTerminal(std::string_view text) {
  std::string shown;
  while (true) {
    const size_t end = text.find_first_of("\t\n\r");
    shown += Printable(text.substr(0, end));
    if (end == std::string_view::npos) return shown;
    if (text[end] != '\r') shown += text[end];
    text.remove_prefix(end + 1);
  }
}

absl::Status PrintResult(std::string_view text) {
  return StdoutIsTerminal() ? WriteStdout(ForTerminal(text))
                            : WriteStdout(text);
}

void PrintInBackground(std::string_view text) {
  constexpr size_t kBufferBytes = 64 << 10;
  static BackgroundWriter& writer =
      BackgroundWriter::Start(STDOUT_FILENO, kBufferBytes);
  FlushLog();
  writer.Write(StdoutIsTerminal() ? ForTerminal(text) : std::string(text));
  writer.Flush();
}

absl::Status PrintScreen(std::string_view text) {
  if (!StdoutIsTerminal()) return WriteStdout(fmt::format("{}\n", text));
  return WriteStdout("\x1b[H\x1b[J" + ForTerminal(text));
}

void PrintNote(std::string_view line) { WriteStderr(ForTerminal(line) + "\n"); }

void PrintAside(std::string_view text) {
  static const bool styled =
      isatty(STDERR_FILENO) != 0 && std::getenv("NO_COLOR") == nullptr;
  WriteStderr(styled ? "\x1b[2m" + ForTerminal(text) + "\x1b[0m"
                     : ForTerminal(text));
}

void PrintProgress(const std::string& text) {
  std::fputs(text.c_str(), stderr);
  if (text.starts_with('\r')) bar_is_shown = true;
}

std::string ErrorLine(const absl::Status& error) {
  return fmt::format("quire: error: {}\n", ForTerminal(MessageOf(error)));
}

int ExitCodeOf(const absl::Status& status) {
  if (status.ok()) return 0;
  WriteStderr(ErrorLine(status));
  return kExitFailure;
}

}  // namespace quire::cli
