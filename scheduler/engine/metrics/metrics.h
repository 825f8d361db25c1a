// What /metrics serves. docs/operate/metrics.md lists the series.

#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_METRICS_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_METRICS_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "scheduler/engine/engine.h"

namespace quire::scheduler {

inline constexpr std::string_view kScrapeContentType =
    "text/plain; version=0.0.4; charset=utf-8";

// How a generation request ended.
enum class Outcome {
  kStop,
  kLength,  // If any of its choices ended so.
  kCancelled,
  kDeadlineExceeded,
  kInvalid,
  kUnauthenticated,
  kOverloaded,
  kUnavailable,
  kFailed,
};

// For a request that ended with this error.
Outcome OutcomeOf(const absl::Status& error);

// "stop", "length", ...: the `reason` label.
std::string_view NameOf(Outcome outcome);

// Thread-safe, and free of locks: nothing that records waits for a scrape.
class Metrics {
 public:
  explicit Metrics(std::string_view model_name);
  ~Metrics();

  // For the engine's `on_step`.
  void RecordStep(const StepRecord& step);

  // Once a request: its wait to be admitted, and from arrival to first token.
  void RecordQueueTime(double seconds);
  void RecordFirstToken(double seconds);

  // For each token of a choice but the first: the time since the one before.
  void RecordTokenGap(double seconds);

  // Once a request, refused or not. `seconds` since its arrival count towards
  // the request time only for kStop and kLength.
  void RecordOutcome(Outcome outcome, double seconds);

  // Prometheus' text format. Gauges and the engine's totals all come from
  // `status`, so they agree with each other.
  std::string Scrape(const EngineStatus& status) const;

 private:
  struct Recorded;

  const std::string model_name_;
  const std::unique_ptr<Recorded> recorded_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_METRICS_H_
