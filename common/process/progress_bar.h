#ifndef QUIRE_COMMON_PROCESS_PROGRESS_BAR_H_
#define QUIRE_COMMON_PROCESS_PROGRESS_BAR_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>

namespace quire {

// The width of the terminal on stderr, or 0 if stderr is not a terminal.
int StderrColumns();

// Formats the progress of a long job: on a terminal as a bar that redraws
// itself, elsewhere as a line every few seconds. The caller prints the text.
class ProgressBar {
 public:
  using Clock = std::chrono::steady_clock;

  struct Options {
    int64_t total = 0;  // 0 if unknown, which leaves the bar empty.
    int cells = 0;      // The width of the bar.
    std::string bar_prefix;
    std::string line_prefix;  // Used instead where there is no terminal.
    // Returns the text after the bar, such as "3 of 8 done".
    std::function<std::string(int64_t done, double seconds)> describe;
    Clock::duration initial_delay{0};  // A shorter job shows nothing.
    int (*columns)() = StderrColumns;
    Clock::time_point start = Clock::now();
  };

  explicit ProgressBar(Options options) : options_(std::move(options)) {}

  // Returns the text to print, which is empty if the last update is too recent.
  std::string Update(int64_t done, Clock::time_point now = Clock::now());

  // Returns the final state and a newline, or nothing if no update was shown.
  std::string Finish(int64_t done, Clock::time_point now = Clock::now()) const;

 private:
  std::string Format(int64_t done, Clock::time_point now, int columns) const;

  Options options_;
  Clock::time_point next_update_ = options_.start + options_.initial_delay;
  bool shown_ = false;
};

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_PROGRESS_BAR_H_
