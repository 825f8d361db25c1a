// What /metrics serves. docs/operate/metrics.md lists the series.

#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_METRICS_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_METRICS_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/client_id.h"
#include "prometheus/counter.h"
#include "scheduler/engine/engine.h"
#include "scheduler/engine/metrics/histogram.h"
#include "scheduler/engine/metrics/outcome.h"
#include "scheduler/engine/metrics/tenant_metrics.h"

namespace quire::scheduler {

inline constexpr std::string_view kScrapeContentType =
    "text/plain; version=0.0.4; charset=utf-8";

// The client connections of one protocol.
struct ConnectionCounts {
  int64_t open = 0;
  int64_t evicted = 0;  // Closed to make room for another.
  int64_t refused = 0;
};

// What the parts in front of the engine report at a scrape.
struct FrontEndStatus {
  int64_t client_memory_bytes = 0;
  int64_t client_memory_limit_bytes = 0;
  int64_t paused_requests = 0;
  ConnectionCounts http;
  ConnectionCounts grpc;
  int64_t dropped_log_lines = 0;
};

// The server's metrics. Thread-safe. Recording a step or a token takes no
// lock, and so never waits for a scrape.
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
  // count towards the request time only for kStop and kLength. `tenant` is 0
  // if the request showed no valid key.
  void RecordOutcome(Outcome outcome, double seconds, TenantId tenant = 0);

  // Returns the metrics in Prometheus' text format. Gauges and the engine's
  // totals all come from `status`, so they agree with each other.
  std::string Scrape(const EngineStatus& status,
                     const FrontEndStatus& front_end = {}) const;

 private:
  static Histogram StepTimes();
  static Histogram RequestTimes();

  const std::string model_name_;
  std::array<prometheus::Counter, kNumOutcomes> outcomes_;
  TenantMetrics tenants_;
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
