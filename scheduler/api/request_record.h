#ifndef QUIRE_SCHEDULER_API_REQUEST_RECORD_H_
#define QUIRE_SCHEDULER_API_REQUEST_RECORD_H_

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "common/client_id.h"
#include "common/mutex.h"
#include "scheduler/api/generation.h"
#include "scheduler/core/request.h"
#include "scheduler/engine/metrics/metrics.h"

namespace quire::scheduler {

// Records one request's timings, token counts and outcome in the metrics and
// the log. Times are measured from construction. It is never given the
// request's text. Thread-safe.
class RequestRecord {
 public:
  using Clock = std::chrono::steady_clock;

  // `metrics` may be null, and otherwise must outlive this object. `tenant` is
  // 0 if the request showed no valid key.
  RequestRecord(std::string public_id, TenantId tenant, Metrics* metrics)
      : public_id_(std::move(public_id)), tenant_(tenant), metrics_(metrics) {}

  // Must be called before Add.
  void SetRequest(const TokenRequest& request);

  // `usage` is that of the whole request, `output` included.
  void Add(const ChoiceOutput& output, const Usage& usage,
           Clock::time_point now);

  // Call one of these, once.
  void End(Outcome outcome) { Report(outcome, absl::StatusCode::kOk); }
  // Only the code is used, because a message may quote the prompt.
  void End(const absl::Status& error) {
    Report(OutcomeOf(error), error.code());
  }

 private:
  void Report(Outcome outcome, absl::StatusCode code);

  const std::string public_id_;
  const TenantId tenant_;
  Metrics* const metrics_;
  const Clock::time_point arrival_ = Clock::now();

  Mutex mutex_;  // A client may cancel while output is being added.
  Usage usage_ ABSL_GUARDED_BY(mutex_);
  std::optional<double> queue_seconds_ ABSL_GUARDED_BY(mutex_);
  std::optional<double> first_token_seconds_ ABSL_GUARDED_BY(mutex_);
  // When each choice last got a token.
  std::vector<std::optional<Clock::time_point>> last_token_
      ABSL_GUARDED_BY(mutex_);
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_REQUEST_RECORD_H_
