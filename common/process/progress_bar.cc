#include "common/process/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "common/text.h"
#include "fmt/core.h"

namespace quire {
namespace {

constexpr std::chrono::milliseconds kQuietStart{300};
constexpr std::chrono::milliseconds kBarPeriod{100};
constexpr std::chrono::milliseconds kLinePeriod{3000};
constexpr int64_t kBarCells = 16;

}  // namespace

DownloadProgress::DownloadProgress(Options options, Clock::time_point start)
    : options_(std::move(options)),
      start_(start),
      next_report_(start + kQuietStart) {}

std::string DownloadProgress::Update(int64_t bytes, Clock::time_point now) {
  if (now < next_report_) return "";
  const bool terminal = options_.terminal_columns > 0;
  next_report_ = now + (terminal ? kBarPeriod : kLinePeriod);
  shown_ = true;
  return Describe(bytes, now) + (terminal ? "" : "\n");
}

std::string DownloadProgress::Finish(int64_t bytes,
                                     Clock::time_point now) const {
  return shown_ ? Describe(bytes, now) + "\n" : "";
}

std::string DownloadProgress::Describe(int64_t bytes,
                                       Clock::time_point now) const {
  const double seconds = std::chrono::duration<double>(now - start_).count();
  const int64_t fetched = std::max<int64_t>(bytes - options_.resumed_bytes, 0);
  const int64_t total = options_.total_bytes.value_or(0);
  const std::string figures = fmt::format(
      "{}, {}/s",
      total > 0
          ? fmt::format("{}% of {}", bytes * 100 / total, FormatBytes(total))
          : FormatBytes(bytes),
      FormatBytes(
          static_cast<int64_t>(static_cast<double>(fetched) / seconds)));
  if (options_.terminal_columns == 0) {
    return fmt::format("Downloading {}: {}", options_.name, figures);
  }
  const int64_t filled = total > 0 ? bytes * kBarCells / total : 0;
  const std::string line =
      fmt::format("{} [{:<{}}] {}", options_.name, std::string(filled, '#'),
                  kBarCells, figures);
  // A line that wrapped could not be redrawn, so its start gives way.
  const size_t room = options_.terminal_columns - 1;
  return fmt::format("\r{}\x1b[K",
                     line.substr(line.size() - std::min(line.size(), room)));
}

int StderrColumns() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace quire
