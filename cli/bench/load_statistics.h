// Turns the arrival times of tokens into throughput and latency. All times are
// in seconds.

#ifndef QUIRE_CLI_BENCH_LOAD_STATISTICS_H_
#define QUIRE_CLI_BENCH_LOAD_STATISTICS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "cli/client/load_target.h"

namespace quire::cli {

struct Percentiles {
  double p50 = 0;
  double p90 = 0;
  double p99 = 0;
};

// Interpolates between neighbours, as NumPy does. Returns nothing if there are
// no samples.
std::optional<Percentiles> PercentilesOf(std::vector<double> samples);

// Tokens and latencies are those of the completed requests.
struct LoadResult {
  int completed = 0;
  int failed = 0;
  int short_answers = 0;    // Completed, with fewer tokens than were asked for.
  int altered_prompts = 0;  // Completed, but the server counted another length.
  std::string first_failure;
  double wall_seconds = 0;
  int64_t input_tokens = 0;
  int64_t output_tokens = 0;
  std::optional<int64_t> cached_tokens;  // If the server reports them.
  std::optional<Percentiles> time_to_first_token;
  std::optional<Percentiles> inter_token_time;

  double output_tokens_per_second() const {
    return static_cast<double>(output_tokens) / wall_seconds;
  }
  double total_tokens_per_second() const {
    return static_cast<double>(input_tokens + output_tokens) / wall_seconds;
  }
};

// One request's tokens so far.
class RequestTimes {
 public:
  RequestTimes(double sent, int input_tokens, int wanted_tokens)
      : input_tokens_(input_tokens),
        wanted_tokens_(wanted_tokens),
        last_(sent) {}

  // Tokens that arrive in one message evenly share the time since the previous
  // message.
  void AddTokens(int count, double now);
  void set_usage(const ReportedUsage& usage) { usage_ = usage; }

 private:
  friend class LoadStatistics;

  int input_tokens_;
  int wanted_tokens_;
  int output_tokens_ = 0;
  std::optional<ReportedUsage> usage_;
  double last_;
  double time_to_first_token_ = 0;
  std::vector<double> inter_token_times_;
};

class LoadStatistics {
 public:
  void Add(const RequestTimes& request, const absl::Status& end);

  // Nothing may be added afterwards.
  LoadResult Finish(double wall_seconds);

 private:
  LoadResult result_;
  std::vector<double> times_to_first_token_;
  std::vector<double> inter_token_times_;
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_BENCH_LOAD_STATISTICS_H_
