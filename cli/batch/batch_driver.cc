#include "cli/batch/batch_driver.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "common/status.h"

namespace quire::cli {
namespace {

constexpr std::chrono::milliseconds kTick{100};
// The most requests to start before checking for results or an interruption.
constexpr int kMaxStartsPerTick = 64;
// An idle server gets several tries, because other clients' work may have ended
// between a refusal and the status call that follows it.
constexpr int kMaxIdleRefusals = 5;

// These errors are not about one request, so the others would fail too.
bool EndsTheBatch(const absl::Status& error) {
  return absl::IsUnavailable(error) || absl::IsUnauthenticated(error) ||
         absl::IsCancelled(error) || absl::IsUnimplemented(error);
}

// Limits the requests in flight with a window, as TCP does: a refusal shrinks
// the window, and an answer widens it.
class BatchRun {
 public:
  BatchRun(RouteCalls& calls, const BatchWork& work)
      : calls_(calls), work_(work), window_(work.concurrency) {
    SkipDone();
  }

  bool done() const { return open_ == 0 && !HasUnsent(); }

  absl::Status Advance() {
    for (int i = 0; i < kMaxStartsPerTick && CanStart(); ++i) StartNext();
    for (auto wait = CanStart() ? 0 * kTick : kTick; open_ > 0; wait *= 0) {
      const auto ended = calls_.Next(wait);
      if (!ended) break;
      QUIRE_RETURN_IF_ERROR(Handle(*ended));
    }
    return absl::OkStatus();
  }

  // Takes the answers that have already come.
  void Collect() {
    while (const auto ended = calls_.Next(0 * kTick)) {
      if (StatusOf(ended->response).ok())
        work_.on_result(ended->id, ended->response);
    }
  }

 private:
  bool HasUnsent() const { return next_ < work_.size || !refused_.empty(); }
  bool CanStart() const { return open_ < window_ && HasUnsent(); }

  void SkipDone() {
    while (next_ < work_.size && work_.is_done(next_)) ++next_;
  }

  void StartNext() {
    const size_t index =
        refused_.empty() ? next_++ : refused_.extract(refused_.begin()).value();
    SkipDone();
    const absl::StatusOr<v1::CallRouteRequest> request = work_.request(index);
    if (!request.ok()) return work_.on_result(index, request.status());
    calls_.Start(index, *request);
    ++open_;
  }

  absl::Status Handle(const RouteCalls::Ended& ended) {
    --open_;
    absl::Status status = StatusOf(ended.response);
    if (EndsTheBatch(status)) return status;
    if (absl::IsResourceExhausted(status) && ShouldRetry()) {
      refused_.insert(ended.id);
      window_ = std::max<size_t>(open_, 1);
      return absl::OkStatus();
    }
    idle_refusals_ = 0;
    window_ = std::min(window_ + 1, work_.concurrency);
    work_.on_result(ended.id, ended.response);
    return absl::OkStatus();
  }

  bool ShouldRetry() {
    if (open_ > 0) return true;
    idle_refusals_ = work_.server_is_busy() ? 0 : idle_refusals_ + 1;
    // With no request open, no answer will signal that there is room, so wait.
    std::this_thread::sleep_for(kTick);
    return idle_refusals_ < kMaxIdleRefusals;
  }

  RouteCalls& calls_;
  const BatchWork& work_;
  size_t window_;
  size_t open_ = 0;
  size_t next_ = 0;
  std::set<size_t> refused_;
  int idle_refusals_ = 0;
};

}  // namespace

absl::Status DriveBatch(RouteCalls& calls, const BatchWork& work,
                        const std::stop_token& stop) {
  BatchRun run(calls, work);
  absl::Status status;
  while (status.ok() && !run.done()) {
    status = stop.stop_requested() ? Cancelled("interrupted") : run.Advance();
    status.Update(work.on_tick());
  }
  if (EndsTheBatch(status)) run.Collect();
  return status;
}

}  // namespace quire::cli
