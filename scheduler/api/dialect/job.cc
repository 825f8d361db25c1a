#include "scheduler/api/dialect/job.h"

#include <cstdint>
#include <utility>

#include "common/error_details.h"
#include "common/mutex.h"
#include "common/status.h"

namespace quire::scheduler::dialect {
namespace {

// A lease grows in steps of this size, since its budget has a lock.
constexpr size_t kGrowthBytes = size_t{4} << 10;

// The requests of one job, which end together. Thread-safe.
class RequestGroup {
 public:
  explicit RequestGroup(RequestPath& path) : path_(path) {}

  // If the group is already cancelled, cancels `id` too and returns false.
  bool Add(RequestId id) {
    MutexLock lock(mutex_);
    if (cancelled_.ok()) {
      ids_.push_back(id);
      return true;
    }
    const absl::Status why = cancelled_;
    lock.Unlock();
    path_.Cancel(id, why);
    return false;
  }

  void Cancel(const absl::Status& why = absl::CancelledError()) {
    MutexLock lock(mutex_);
    cancelled_.Update(why);
    const std::vector<RequestId> ids = std::exchange(ids_, {});
    lock.Unlock();
    for (const RequestId id : ids) path_.Cancel(id, why);
  }

 private:
  RequestPath& path_;
  Mutex mutex_;
  std::vector<RequestId> ids_ ABSL_GUARDED_BY(mutex_);
  absl::Status cancelled_ ABSL_GUARDED_BY(mutex_);  // OK until cancelled.
};

// Whether a server with more KV memory might have given a longer answer.
bool IsCutShortByPool(const std::vector<Reply>& replies,
                      const EngineStatus& engine) {
  const auto& limits = engine.limits;
  if (limits.max_length() == limits.max_model_len) return false;
  for (const Reply& reply : replies) {
    const int32_t room = limits.max_length() - reply.usage->prompt_tokens;
    for (const ReplyChoice& choice : reply.choices) {
      if (choice.finish_reason == FinishReason::kLength &&
          std::ssize(choice.tokens.ids) >= room) {
        return true;
      }
    }
  }
  return false;
}

Usage TotalUsage(const std::vector<Reply>& replies) {
  Usage total;
  for (const Reply& reply : replies) {
    total.prompt_tokens += reply.usage->prompt_tokens;
    total.completion_tokens += reply.usage->completion_tokens;
    total.cached_tokens += reply.usage->cached_tokens;
    total.reasoning_tokens += reply.usage->reasoning_tokens;
  }
  return total;
}

class RunningJob : public std::enable_shared_from_this<RunningJob> {
 public:
  // Takes the job's writer.
  RunningJob(RequestPath& path, Job& job, MemoryLease writer_memory,
             std::shared_ptr<Exchange> exchange)
      : path_(path),
        exchange_(std::move(exchange)),
        stream_(job.settings.stream),
        bulk_work_(job.bulk_work),
        requests_(path_),
        writer_(std::move(job.writer)),
        held_(job.prompts.size()),
        early_pieces_(exchange_->caller()),
        writer_memory_(std::move(writer_memory)),
        unaccepted_(held_.size()),
        unfinished_(held_.size()) {}

  void Start(Job job) {
    const auto self = shared_from_this();
    exchange_->OnAbandoned(
        [self](const absl::Status& why) { self->requests_.Cancel(why); });
    for (size_t prompt = 0; prompt < job.prompts.size(); ++prompt) {
      GenerationRequest one = job.settings;
      one.prompt = std::move(job.prompts[prompt]);
      const RequestId id = path_.Generate(
          exchange_->caller(), std::move(one),
          [self, prompt](absl::StatusOr<Reply> piece) {
            // Cancel here, and not in OnReply: the bulk thread may be busy with
            // this very loop.
            if (!piece.ok()) self->requests_.Cancel();
            const size_t bytes = piece.ok() ? piece->memory_bytes : 0;
            self->Run(&RunningJob::OnReply, prompt, std::move(piece), bytes);
          },
          [self, prompt](Acceptance acceptance) {
            self->Run(&RunningJob::OnAccepted, prompt, std::move(acceptance),
                      /*bytes=*/0);
          });
      if (!requests_.Add(id)) return;
    }
  }

 private:
  // Calls `handle` under the lock, here or on the bulk thread, keeping order.
  // An event of `bytes` that waits there is as good as unsent.
  template <typename Event>
  void Run(void (RunningJob::*handle)(size_t, Event), size_t prompt,
           Event event, size_t bytes) {
    auto task = [self = shared_from_this(), handle, prompt,
                 event = std::move(event)](const absl::Status& queued) mutable {
      const MutexLock lock(self->mutex_);
      if (self->failed_ || self->exchange_->abandoned()) return;
      if (!queued.ok()) return self->Fail(queued);
      (*self.*handle)(prompt, std::move(event));
    };
    if (!bulk_work_) return task(absl::OkStatus());
    const std::shared_ptr<Caller>& caller = exchange_->caller();
    const size_t unsent = stream_ ? bytes : 0;
    caller->AddUnsent(unsent);
    bulk_work_->Post(caller->client(), bytes,
                     [caller, unsent, task = std::move(task)](
                         const absl::Status& queued) mutable {
                       task(queued);
                       caller->RemoveUnsent(unsent);
                     });
  }

  void OnAccepted(size_t prompt, Acceptance acceptance)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    writer_->Accept(prompt, std::move(acceptance));
    if (--unaccepted_ > 0 || !stream_) return;
    exchange_->StartStream(
        {.content_type = "text/event-stream",
         // X-Accel-Buffering keeps nginx from holding events back.
         .headers = "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n",
         .ping = writer_->ping()});
    std::string events;
    writer_->WriteStart(events);
    for (size_t i = 0; i < held_.size(); ++i) {
      writer_->WritePiece(i, std::exchange(held_[i], {}), events);
    }
    if (!events.empty()) exchange_->Send(events, /*is_last=*/false);
    early_pieces_.Force(0);
  }

  void OnReply(size_t prompt, absl::StatusOr<Reply> piece)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!piece.ok()) return Fail(WithPromptIndex(prompt, piece.status()));
    if (piece->usage) --unfinished_;
    // The writer keeps a prompt and its scores until it has written all.
    if (piece->memory) memory_.push_back(std::move(piece->memory));
    if (is_streaming()) return SendPiece(prompt, *std::move(piece));
    if (stream_) {
      const absl::Status fits =
          early_pieces_.Grow(piece->memory_bytes, "the reply");
      if (!fits.ok()) return Fail(fits);
    }
    held_[prompt].Append(*std::move(piece));
    if (unfinished_ > 0) return;
    Response response = {
        .usage = TotalUsage(held_),
        .cut_short = IsCutShortByPool(held_, path_.GetStatus())};
    response.body = writer_->WriteWhole(std::move(held_));
    exchange_->Respond(std::move(response));
    memory_.clear();
  }

  void SendPiece(size_t prompt, Reply piece)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    std::string events;
    writer_->WritePiece(prompt, std::move(piece), events);
    if (unfinished_ == 0) writer_->WriteEnd(events);
    exchange_->Send(events, /*is_last=*/unfinished_ == 0);
    const size_t needed = writer_->MemoryBytes();
    if (unfinished_ == 0 || needed <= writer_memory_.bytes()) return;
    const absl::Status fits = writer_memory_.Grow(
        needed + kGrowthBytes - writer_memory_.bytes(), "the reply");
    if (!fits.ok()) Fail(fits);
  }

  // An error about one prompt of a list should say which.
  absl::Status WithPromptIndex(size_t prompt, const absl::Status& error) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (held_.size() == 1) return error;
    if (ReasonOf(error) == reason::kPromptTooLong) {
      // Append the index, because clients match the start of this message.
      return WithMessage(error, fmt::format("{} This is prompt[{}].",
                                            MessageOf(error), prompt));
    }
    if (FieldOf(error) != "prompt") return error;
    return WithContext(error, fmt::format("prompt[{}]", prompt));
  }

  void Fail(const absl::Status& error) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    failed_ = true;
    requests_.Cancel();
    if (!is_streaming()) return exchange_->Respond(writer_->WriteError(error));
    std::string events;
    writer_->WriteStreamError(error, events);
    exchange_->Send(events, /*is_last=*/true);
  }

  bool is_streaming() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stream_ && unaccepted_ == 0;
  }

  RequestPath& path_;
  const std::shared_ptr<Exchange> exchange_;
  const bool stream_;
  const std::shared_ptr<TaskQueue> bulk_work_;  // Null if replies are small.
  // The group has its own lock, so that cancelling never waits for a large
  // reply to be written.
  RequestGroup requests_;

  Mutex mutex_;
  const std::unique_ptr<Writer> writer_ ABSL_PT_GUARDED_BY(mutex_);
  // For each prompt, the output that cannot be written yet.
  std::vector<Reply> held_ ABSL_GUARDED_BY(mutex_);
  // Counts what a stream has in `held_`, which its requests no longer do.
  MemoryLease early_pieces_ ABSL_GUARDED_BY(mutex_);
  MemoryLease writer_memory_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::shared_ptr<const MemoryLease>> memory_
      ABSL_GUARDED_BY(mutex_);
  size_t unaccepted_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_);
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

void StartJob(RequestPath& path, Job job, std::shared_ptr<Exchange> exchange) {
  const std::shared_ptr<Caller> caller = exchange->caller();
  MemoryLease memory(caller);
  absl::Status fits = memory.Resize(job.writer->MemoryBytes(), "the reply");
  if (fits.ok() && job.prompts.size() > 1) {
    fits = path.CheckList(caller, job.settings, job.prompts.size());
  }
  if (!fits.ok()) {
    path.CountRefusal(job.settings.public_id, caller->client().tenant, fits);
    return exchange->Respond(job.writer->WriteError(fits));
  }
  const auto running = std::make_shared<RunningJob>(
      path, job, std::move(memory), std::move(exchange));
  running->Start(std::move(job));
}

}  // namespace quire::scheduler::dialect
