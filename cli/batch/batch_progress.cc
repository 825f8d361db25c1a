#include "cli/batch/batch_progress.h"

#include "cli/output.h"
#include "fmt/core.h"

namespace quire::cli {

BatchProgress::BatchProgress(size_t total, size_t resumed)
    : resumed_(resumed),
      bar_({.total = static_cast<int64_t>(total),
            .cells = 24,
            .describe =
                [this, total](int64_t done, double seconds) {
                  return fmt::format(
                      "{} of {} done{}, {:.0f} s", done, total,
                      failed_ > 0 ? fmt::format(" ({} failed)", failed_) : "",
                      seconds);
                },
            .initial_delay =
                std::chrono::seconds(StderrColumns() > 0 ? 0 : 5)}) {}

void BatchProgress::AddAnswer(const v1::Usage& usage) {
  ++answered_;
  input_tokens_ += usage.prompt_tokens();
  cached_tokens_ += usage.cached_tokens();
  output_tokens_ += usage.completion_tokens();
}

void BatchProgress::Show() {
  PrintProgress(bar_.Update(resumed_ + answered_ + failed_));
}

std::string BatchProgress::Summary() const {
  const double seconds =
      std::chrono::duration<double>(Clock::now() - start_).count();
  return fmt::format(
      "{} answered, {} failed, in {:.1f} s; {} tokens in ({} cached), {} out; "
      "{:.1f} output tokens/s",
      answered_, failed_, seconds, input_tokens_, cached_tokens_,
      output_tokens_, output_tokens_ / seconds);
}

}  // namespace quire::cli
