#ifndef QUIRE_CLI_BATCH_BATCH_PROGRESS_H_
#define QUIRE_CLI_BATCH_BATCH_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "common/process/progress_bar.h"
#include "quire/v1/inference.pb.h"

namespace quire::cli {

// Counts a batch's results, and shows its progress on stderr.
class BatchProgress {
 public:
  // An earlier run has already answered `resumed` of the `total` rows.
  BatchProgress(size_t total, size_t resumed);
  BatchProgress(const BatchProgress&) = delete;
  BatchProgress& operator=(const BatchProgress&) = delete;

  void AddAnswer(const v1::Usage& usage);
  void AddFailure() { ++failed_; }

  // Prints the progress, unless it was printed only a moment ago.
  void Show();

  // One line with the counts of rows and tokens, and the tokens per second.
  std::string Summary() const;

  size_t failed() const { return failed_; }

 private:
  using Clock = std::chrono::steady_clock;

  size_t resumed_;
  size_t answered_ = 0;
  size_t failed_ = 0;
  int64_t input_tokens_ = 0;
  int64_t cached_tokens_ = 0;
  int64_t output_tokens_ = 0;
  Clock::time_point start_ = Clock::now();
  ProgressBar bar_;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_BATCH_PROGRESS_H_
