#include "common/process/progress_bar.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "fmt/core.h"

namespace quire {

int StderrColumns() {
  winsize size{};
  if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return 0;
  return size.ws_col > 0 ? size.ws_col : 80;
}

std::string ProgressBar::Update(int64_t done, Clock::time_point now) {
  constexpr std::chrono::milliseconds kBarPeriod{100};
  constexpr std::chrono::milliseconds kLinePeriod{5000};
  if (now < next_update_) return "";
  const int columns = options_.columns();
  next_update_ = now + (columns > 0 ? kBarPeriod : kLinePeriod);
  shown_ = true;
  return Format(done, now, columns) + (columns > 0 ? "" : "\n");
}

std::string ProgressBar::Finish(int64_t done, Clock::time_point now) const {
  return shown_ ? Format(done, now, options_.columns()) + "\n" : "";
}

std::string ProgressBar::Format(int64_t done, Clock::time_point now,
                                int columns) const {
  const std::string figures = options_.describe(
      done, std::chrono::duration<double>(now - options_.start).count());
  if (columns == 0) return options_.line_prefix + figures;
  const int64_t filled =
      options_.total > 0 ? done * options_.cells / options_.total : 0;
  const std::string line =
      fmt::format("{}[{:<{}}] {}", options_.bar_prefix,
                  std::string(filled, '#'), options_.cells, figures);
  // A line that wraps cannot be redrawn, so a long one loses its start.
  const size_t kept = std::min<size_t>(line.size(), columns - 1);
  return fmt::format("\r{}\x1b[K", line.substr(line.size() - kept));
}

}  // namespace quire
