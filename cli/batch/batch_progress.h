#ifndef QUIRE_CLI_BATCH_BATCH_PROGRESS_H_
#define QUIRE_CLI_BATCH_BATCH_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "quire/v1/inference.pb.h"

namespace quire::cli {

// Counts a batch's results, and shows them on stderr: on a terminal as a bar
// that redraws itself, elsewhere as a line every few seconds.
class BatchProgress {
 public:
  // `resumed` of the `total` rows are an earlier run's.
  BatchProgress(size_t total, size_t resumed);

  void AddAnswer(const v1::Usage& usage);
  void AddFailure() { ++failed_; }

  // Does nothing while it is too soon to say more.
  void Show();

  // Counts, and tokens a second.
  std::string Summary() const;

  size_t failed() const { return failed_; }

 private:
  using Clock = std::chrono::steady_clock;

  double Seconds() const;

  size_t total_;
  size_t resumed_;
  size_t answered_ = 0;
  size_t failed_ = 0;
  int64_t input_tokens_ = 0;
  int64_t cached_tokens_ = 0;
  int64_t output_tokens_ = 0;
  Clock::time_point start_ = Clock::now();
  Clock::time_point next_report_;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_BATCH_BATCH_PROGRESS_H_
