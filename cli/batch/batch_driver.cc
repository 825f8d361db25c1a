#include "cli/batch/batch_driver.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "cli/batch/batch_progress.h"
#include "cli/output.h"
#include "common/status.h"

namespace quire::cli {
namespace {

constexpr std::chrono::milliseconds kTick{100};
// The most requests to start before checking for results or an interruption.
constexpr int kMaxStartsPerTick = 64;
// A server with no sequences may still lack memory, which stalled clients hold
// until they are cut off. It gets two minutes of tries.
constexpr int kMaxIdleRefusals = 1200;
constexpr size_t kMaxFailuresShown = 5;

// These errors are not about one request, so the others would fail too.
bool EndsTheBatch(const absl::Status& error) {
  return absl::IsUnavailable(error) || absl::IsUnauthenticated(error) ||
         absl::IsCancelled(error) || absl::IsUnimplemented(error);
}

// Limits the requests in flight with a window, as TCP does: a refusal shrinks
// the window, and an answer widens it.
class BatchRun {
 public:
  BatchRun(const GrpcClient& client, size_t concurrency, BatchRows& rows,
           BatchOutput& output, const std::stop_token& stop)
      : client_(client),
        concurrency_(concurrency),
        rows_(rows),
        output_(output),
        stop_(stop) {}

  absl::StatusOr<size_t> Run() {
    if (output_.rows_held() > 0) {
      PrintNote(fmt::format("Resuming: {} of {} rows are answered already.",
                            output_.rows_held(), rows_.size()));
    }
    SkipDone();
    absl::Status status;
    while (status.ok() && (open_ > 0 || HasUnsent())) {
      status = stop_.stop_requested() ? Cancelled("interrupted") : Advance();
      status.Update(output_.Commit());
      progress_.Show();
    }
    if (EndsTheBatch(status)) Collect();
    status.Update(output_.Close());
    PrintNote(progress_.Summary());
    if (status.ok()) return progress_.failed();
    PrintNote(fmt::format("Stopped early, with {} of {} rows written.",
                          output_.rows_written(), rows_.size()));
    return status;
  }

 private:
  absl::Status Advance() {
    for (int i = 0; i < kMaxStartsPerTick && CanStart(); ++i) StartNext();
    for (auto wait = CanStart() ? 0 * kTick : kTick; open_ > 0; wait *= 0) {
      const auto ended = calls_->Next(wait);
      if (!ended) break;
      QUIRE_RETURN_IF_ERROR(Handle(*ended));
    }
    return absl::OkStatus();
  }

  // Takes the answers that have already come.
  void Collect() {
    while (const auto ended = calls_->Next(0 * kTick)) {
      if (StatusOf(ended->response).ok()) Record(ended->id, ended->response);
    }
  }

  bool HasUnsent() const { return next_ < rows_.size() || !refused_.empty(); }
  bool CanStart() const { return open_ < window_ && HasUnsent(); }

  void SkipDone() {
    while (next_ < rows_.size() && output_.Has(next_)) ++next_;
  }

  void StartNext() {
    const size_t index =
        refused_.empty() ? next_++ : refused_.extract(refused_.begin()).value();
    SkipDone();
    const absl::StatusOr<v1::CallRouteRequest> request = rows_.Request(index);
    if (!request.ok()) return Record(index, request.status());
    calls_->Start(index, *request);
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
    window_ = std::min(window_ + 1, concurrency_);
    Record(ended.id, ended.response);
    return absl::OkStatus();
  }

  void Record(size_t index, const RowResult& result) {
    const absl::Status status = StatusOf(result);
    if (status.ok()) {
      progress_.AddAnswer(result->usage());
    } else {
      progress_.AddFailure();
      if (progress_.failed() <= kMaxFailuresShown) {
        PrintNote(rows_.DescribeFailure(index, status));
      }
    }
    output_.Add(index, {rows_.Result(index, result),
                        !status.ok() || result->cut_short()});
  }

  bool ShouldRetry() {
    if (open_ > 0) return true;
    const auto server = client_.GetStatus(stop_);
    const bool busy =
        server.ok() &&
        server->running_sequences() + server->waiting_sequences() > 0;
    idle_refusals_ = busy ? 0 : idle_refusals_ + 1;
    // With no request open, no answer will signal that there is room, so wait.
    std::this_thread::sleep_for(kTick);
    return idle_refusals_ < kMaxIdleRefusals;
  }

  const GrpcClient& client_;
  const size_t concurrency_;
  BatchRows& rows_;
  BatchOutput& output_;
  const std::stop_token stop_;
  const std::unique_ptr<RouteCalls> calls_ = client_.NewCalls();
  BatchProgress progress_{rows_.size(), output_.rows_held()};
  size_t window_ = concurrency_;
  size_t open_ = 0;
  size_t next_ = 0;
  std::set<size_t> refused_;
  int idle_refusals_ = 0;
};

}  // namespace

absl::StatusOr<size_t> DriveBatch(const GrpcClient& client, size_t concurrency,
                                  BatchRows& rows, BatchOutput& output,
                                  const std::stop_token& stop) {
  return BatchRun(client, concurrency, rows, output, stop).Run();
}

}  // namespace quire::cli
