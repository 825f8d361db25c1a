#include "scheduler/api/request_record.h"

#include <cmath>
#include <utility>

#include "common/log.h"

namespace quire::scheduler {
namespace {

double Seconds(RequestRecord::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// Rounds to one decimal place.
double Milliseconds(double seconds) { return std::round(seconds * 1e4) / 10; }

}  // namespace

void RequestRecord::SetRequest(const TokenRequest& request) {
  const MutexLock lock(mutex_);
  usage_.prompt_tokens = static_cast<int32_t>(request.prompt.size());
  last_token_.resize(request.num_choices);
}

void RequestRecord::Add(const ChoiceOutput& output, const Usage& usage,
                        Clock::time_point now) {
  const MutexLock lock(mutex_);
  usage_ = usage;
  if (output.queue_seconds && !queue_seconds_) {
    queue_seconds_ = output.queue_seconds;
    if (metrics_) metrics_->RecordQueueTime(*queue_seconds_);
  }
  if (output.tokens.empty()) return;
  if (!first_token_seconds_) {
    first_token_seconds_ = Seconds(now - arrival_);
    if (metrics_) metrics_->RecordFirstToken(*first_token_seconds_);
  }
  if (!metrics_) return;
  // Tokens that arrive together divide the elapsed time equally.
  const auto last = std::exchange(last_token_[output.choice], now);
  const size_t count = output.tokens.size();
  const double gap = Seconds(now - last.value_or(now)) / count;
  for (size_t i = last ? 0 : 1; i < count; ++i) metrics_->RecordTokenGap(gap);
}

void RequestRecord::Report(Outcome outcome, absl::StatusCode code) {
  const double seconds = Seconds(Clock::now() - arrival_);
  if (metrics_) metrics_->RecordOutcome(outcome, seconds, tenant_);
  MutexLock lock(mutex_);
  const Usage usage = usage_;
  const double queue_ms = Milliseconds(queue_seconds_.value_or(0));
  const double first_token_ms = Milliseconds(first_token_seconds_.value_or(0));
  lock.Unlock();
  const auto log = [&](const auto&... more) {
    LogLine(outcome == Outcome::kFailed ? LogLevel::kWarning : LogLevel::kInfo,
            "request ended",
            {{"request_id", public_id_},
             {"reason", NameOf(outcome)},
             {"status", absl::StatusCodeToString(code)},
             {"prompt_tokens", usage.prompt_tokens},
             {"cached_tokens", usage.cached_tokens},
             {"completion_tokens", usage.completion_tokens},
             {"queue_ms", queue_ms},
             {"first_token_ms", first_token_ms},
             {"total_ms", Milliseconds(seconds)},
             more...});
  };
  if (tenant_ == 0) return log();
  log(LogField("tenant", TenantLabel(tenant_)));
}

}  // namespace quire::scheduler
