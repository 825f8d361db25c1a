#include "cli/batch/batch_progress.h"

#include "cli/output.h"
#include "common/process/progress_bar.h"
#include "fmt/core.h"

namespace quire::cli {
namespace {

constexpr std::chrono::milliseconds kBarPeriod{200};
constexpr std::chrono::milliseconds kLinePeriod{5000};
constexpr size_t kBarCells = 24;

}  // namespace

BatchProgress::BatchProgress(size_t total, size_t resumed)
    : total_(total),
      resumed_(resumed),
      next_report_(StderrColumns() > 0 ? start_ : start_ + kLinePeriod) {}

void BatchProgress::AddAnswer(const v1::Usage& usage) {
  ++answered_;
  input_tokens_ += usage.prompt_tokens();
  cached_tokens_ += usage.cached_tokens();
  output_tokens_ += usage.completion_tokens();
}

void BatchProgress::Show() {
  if (Clock::now() < next_report_ || total_ == 0) return;
  const int columns = StderrColumns();
  next_report_ = Clock::now() + (columns > 0 ? kBarPeriod : kLinePeriod);
  const size_t done = resumed_ + answered_ + failed_;
  const std::string figures = fmt::format(
      "{} of {} done{}, {:.0f} s", done, total_,
      failed_ > 0 ? fmt::format(" ({} failed)", failed_) : "", Seconds());
  if (columns == 0) return PrintNote(figures);
  const std::string line =
      fmt::format("[{:<{}}] {}", std::string(done * kBarCells / total_, '#'),
                  kBarCells, figures);
  // A line that wrapped could not be redrawn.
  DrawBar((std::ssize(line) < columns ? line : figures).substr(0, columns - 1));
}

std::string BatchProgress::Summary() const {
  const double seconds = Seconds();
  return fmt::format(
      "{} answered, {} failed, in {:.1f} s; {} tokens in ({} cached), {} out; "
      "{:.1f} output tokens/s",
      answered_, failed_, seconds, input_tokens_, cached_tokens_,
      output_tokens_, output_tokens_ / seconds);
}

double BatchProgress::Seconds() const {
  return std::chrono::duration<double>(Clock::now() - start_).count();
}

}  // namespace quire::cli
