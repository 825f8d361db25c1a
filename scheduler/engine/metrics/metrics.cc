#include "scheduler/engine/metrics/metrics.h"

#include <span>

#include "common/escape.h"
#include "scheduler/engine/metrics/page.h"
#include "scheduler/engine/metrics/status_metrics.h"

namespace quire::scheduler {
namespace {

void AddFrontEndMetrics(const FrontEndStatus& status, Page& page) {
  const auto add_protocols = [&](int64_t ConnectionCounts::*count) {
    page.Add(status.http.*count, {{"protocol", "http"}})
        .Add(status.grpc.*count, {{"protocol", "grpc"}});
  };
  page.Gauge("quire_client_memory_bytes", "Memory that is held for clients.")
      .Add(status.client_memory_bytes);
  page.Gauge("quire_client_memory_limit_bytes",
             "The budget of memory for clients.")
      .Add(status.client_memory_limit_bytes);
  page.Gauge("quire_requests_paused",
             "Requests that wait for their client to read.")
      .Add(status.paused_requests);
  page.Gauge("quire_client_connections", "Open client connections.");
  add_protocols(&ConnectionCounts::open);
  page.Counter("quire_client_connections_evicted_total",
               "Client connections that were closed to make room.");
  add_protocols(&ConnectionCounts::evicted);
  page.Counter("quire_client_connections_refused_total",
               "Client connections for which there was no room.");
  add_protocols(&ConnectionCounts::refused);
  page.Counter("quire_log_lines_dropped_total",
               "The scheduler's log lines that stderr did not take in time.")
      .Add(status.dropped_log_lines);
}

}  // namespace

// The buckets span a small model's step on a GPU to a large one's prefill on a
// CPU.
Histogram Metrics::StepTimes() {
  return {0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.03, 0.05, 0.075,
          0.1,   0.15,   0.25,  0.5,    1,    2.5,   5,    10,   30};
}

Histogram Metrics::RequestTimes() {
  return {0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 0.75, 1,
          2.5,   5,     7.5,  10,    20,   40,  80,   160, 320,  640};
}

Metrics::Metrics(std::string_view model_name)
    : model_name_(WellFormed(model_name)) {}

void Metrics::RecordStep(const StepRecord& step) {
  // The time from submission to result would include the previous step, which
  // is still in flight, so this uses the busy time.
  step_time_.Observe(step.busy_seconds);
  batch_fill_.Observe(static_cast<double>(step.num_tokens) / step.token_budget);
  batch_sequences_.Observe(step.num_sequences);
}

void Metrics::RecordOutcome(Outcome outcome, double seconds, TenantId tenant) {
  if (outcome == Outcome::kStop || outcome == Outcome::kLength) {
    request_time_.Observe(seconds);
  }
  outcomes_[static_cast<size_t>(outcome)].Increment();
  tenants_.RecordOutcome(tenant, outcome);
}

std::string Metrics::Scrape(const EngineStatus& status,
                            const FrontEndStatus& front_end) const {
  Page page;
  AddStatusMetrics(status, model_name_, page);
  AddFrontEndMetrics(front_end, page);
  page.Counter("quire_requests_total", "Requests that have ended, by reason.");
  for (size_t i = 0; i < kNumOutcomes; ++i) {
    page.Add(outcomes_[i].Value(),
             {{"reason", std::string(NameOf(static_cast<Outcome>(i)))}});
  }
  page.AddHistogram("quire_queue_time_seconds",
                    "A request's wait to be admitted.", queue_time_);
  page.AddHistogram("quire_time_to_first_token_seconds",
                    "From a request's arrival to its first token.",
                    first_token_);
  page.AddHistogram("quire_inter_token_seconds",
                    "From one token of a sequence to the next.", token_gap_);
  page.AddHistogram("quire_request_duration_seconds",
                    "From arrival to the last token, of requests that finish.",
                    request_time_);
  page.AddHistogram("quire_step_duration_seconds", "Rank 0's time in a step.",
                    step_time_);
  page.AddHistogram("quire_batch_fill_ratio",
                    "Share of the token budget that a step used.", batch_fill_);
  page.AddHistogram("quire_batch_sequences", "Sequences in a step.",
                    batch_sequences_);
  std::span<const TenantStats> tenants;
  if (status.tenants) tenants = *status.tenants;
  return page.Text() + *tenants_.Text(tenants, Clock::now());
}

}  // namespace quire::scheduler
