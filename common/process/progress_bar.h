#ifndef QUIRE_COMMON_PROCESS_PROGRESS_BAR_H_
#define QUIRE_COMMON_PROCESS_PROGRESS_BAR_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

namespace quire {

// Reports a download, whatever the log level: on a terminal as a bar that
// redraws itself, elsewhere as a line every few seconds. A download that is
// over in a moment shows nothing. Returns the text for the caller to print.
class DownloadProgress {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    std::string name;
    std::optional<int64_t> total_bytes;
    int64_t resumed_bytes = 0;  // They do not count towards the speed.
    int terminal_columns = 0;   // 0 is no terminal.
  };

  DownloadProgress(Options options, Clock::time_point start);

  // Empty while it is too soon to say more.
  std::string Update(int64_t bytes, Clock::time_point now);

  // The last state, ending its line, if anything was shown before.
  std::string Finish(int64_t bytes, Clock::time_point now) const;

 private:
  std::string Describe(int64_t bytes, Clock::time_point now) const;

  Options options_;
  Clock::time_point start_;
  Clock::time_point next_report_;
  bool shown_ = false;
};

// The width of the terminal that stderr is, or 0 if it is none.
int StderrColumns();

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_PROGRESS_BAR_H_
