// What /metrics serves. docs/operate/metrics.md lists the series.

#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_METRICS_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_METRICS_H_

#include <array>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "prometheus/counter.h"
#include "scheduler/engine/engine.h"
#include "scheduler/engine/metrics/histogram.h"

namespace quire::scheduler {

inline constexpr std::string_view kScrapeContentType =
    "text/plain; version=0.0.4; charset=utf-8";

// How a generation request ended.
enum class Outcome {
  kStop,
  kLength,  // At least one choice reached a length limit.
  kCancelled,
  kDeadlineExceeded,
  kInvalid,
  kUnauthenticated,
  kOverloaded,
  kUnavailable,
  kFailed,
};
inline constexpr size_t kNumOutcomes =
    static_cast<size_t>(Outcome::kFailed) + 1;

// Returns the outcome of a request that ended with `error`.
Outcome OutcomeOf(const absl::Status& error);

// Returns the value of the `reason` label, such as "stop" or "length".
std::string_view NameOf(Outcome outcome);

// The server's metrics. Thread-safe and lock-free, so that recording never
// waits for a scrape.
class Metrics {
 public:
  explicit Metrics(std::string_view model_name);

  // For the engine's `on_step`.
  void RecordStep(const StepRecord& step);

  // Call each once per request, with its wait for admission and with the time
  // from its arrival to its first token.
  void RecordQueueTime(double seconds) { queue_time_.Observe(seconds); }
  void RecordFirstToken(double seconds) { first_token_.Observe(seconds); }

  // Records the inter-token latency of each token after a choice's first.
  void RecordTokenGap(double seconds) { token_gap_.Observe(seconds); }

  // Call this once per request, refused or not. `seconds` since its arrival
  // count towards the request time only for kStop and kLength.
  void RecordOutcome(Outcome outcome, double seconds);

  // Returns the metrics in Prometheus' text format. Gauges and the engine's
  // totals all come from `status`, so they agree with each other.
  std::string Scrape(const EngineStatus& status) const;

 private:
  static Histogram StepTimes();
  static Histogram RequestTimes();

  const std::string model_name_;
  std::array<prometheus::Counter, kNumOutcomes> outcomes_;
  Histogram queue_time_ = RequestTimes();
  Histogram first_token_ = RequestTimes();
  Histogram request_time_ = RequestTimes();
  Histogram token_gap_ = StepTimes();
  Histogram step_time_ = StepTimes();
  Histogram batch_fill_ = {0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                           0.5,   0.75, 0.9,   0.99, 1};
  Histogram batch_sequences_ = {1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_METRICS_H_
