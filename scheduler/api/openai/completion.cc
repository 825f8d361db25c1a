#include "scheduler/api/openai/completion.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "common/error_details.h"
#include "common/mutex.h"
#include "common/status.h"
#include "scheduler/api/openai/errors.h"
#include "scheduler/api/openai/reply_writer.h"

namespace quire::scheduler::openai {
namespace {

// Every choice repeats its prompt, so a little work could make a vast reply.
constexpr int64_t kMaxEchoedEntries = int64_t{8} << 20;
// The total for all replies that are not yet written. Small replies are exempt.
constexpr int64_t kMaxTotalEchoedEntries = 2 * kMaxEchoedEntries;
constexpr int64_t kSmallEchoEntries = int64_t{64} << 10;
// A token may stand for any amount of text, so echoed text counts too.
constexpr int64_t kTextBytesPerToken = 16;

// The requests of one completion, which end together. Thread-safe.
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

// Every choice echoes each prompt token, with any alternatives to it.
int64_t EchoedEntriesPerToken(const CompletionRequest& request) {
  const ReplyFormat& format = request.format;
  const SamplingOptions& sampling = request.settings.sampling;
  if (!format.echo && !format.token_ids) return 0;
  return int64_t{sampling.n.value_or(1)} *
         (int64_t{sampling.prompt_logprobs.value_or(0)} + 1);
}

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

class Completion : public std::enable_shared_from_this<Completion> {
 public:
  Completion(const CompletionContext& context, const CompletionRequest& request,
             std::vector<FieldAlias> aliases,
             std::shared_ptr<Exchange> exchange)
      : path_(context.path),
        exchange_(std::move(exchange)),
        aliases_(std::move(aliases)),
        stream_(request.format.stream),
        echoed_per_token_(EchoedEntriesPerToken(request)),
        all_echoed_entries_(context.echoed_entries),
        bulk_work_(request.format.echo || (request.format.logprobs && !stream_)
                       ? context.bulk_work
                       : nullptr),
        requests_(path_),
        writer_(request, context.model, path_),
        held_(request.prompts.size()),
        unaccepted_(held_.size()),
        unfinished_(held_.size()) {}

  ~Completion() { *all_echoed_entries_ -= echoed_entries_; }

  void Start(CompletionRequest request) {
    const auto self = shared_from_this();
    // The exchange holds `self`, and so the echo stays counted, until the reply
    // has been written.
    exchange_->OnAbandoned(
        [self](const absl::Status& why) { self->requests_.Cancel(why); });
    for (size_t prompt = 0; prompt < request.prompts.size(); ++prompt) {
      GenerationRequest one = request.settings;
      one.prompt = std::move(request.prompts[prompt]);
      const RequestId id = path_.Generate(
          exchange_->caller(), std::move(one),
          [self, prompt](absl::StatusOr<Reply> piece) {
            // Cancel here, and not in OnReply: the bulk thread may be busy with
            // this very loop.
            if (!piece.ok()) self->requests_.Cancel();
            self->Run(&Completion::OnReply, prompt, std::move(piece));
          },
          [self, prompt](Acceptance acceptance) {
            self->Run(&Completion::OnAccepted, prompt, std::move(acceptance));
          });
      if (!requests_.Add(id)) return;
    }
  }

 private:
  // Calls `handle` under the lock, here or on the bulk thread, keeping order.
  template <typename Event>
  void Run(void (Completion::*handle)(size_t, Event), size_t prompt,
           Event event) {
    auto task = [self = shared_from_this(), handle, prompt,
                 event = std::move(event)](const absl::Status& queued) mutable {
      const MutexLock lock(self->mutex_);
      if (self->failed_ || self->exchange_->abandoned()) return;
      if (!queued.ok()) return self->Fail(queued);
      (*self.*handle)(prompt, std::move(event));
    };
    if (bulk_work_)
      return bulk_work_->Post(exchange_->caller()->client(), /*bytes=*/0,
                              std::move(task));
    task(absl::OkStatus());
  }

  void OnAccepted(size_t prompt, Acceptance acceptance)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (const absl::Status fits = CountEcho(acceptance); !fits.ok()) {
      return Fail(fits);
    }
    writer_.Accept(prompt, std::move(acceptance));
    if (--unaccepted_ > 0 || !stream_) return;
    exchange_->StartStream(
        {.content_type = "text/event-stream",
         // X-Accel-Buffering keeps nginx from holding events back.
         .headers = "Cache-Control: no-cache\r\nX-Accel-Buffering: no\r\n"});
    std::string events;
    for (size_t i = 0; i < held_.size(); ++i) {
      writer_.WritePiece(i, std::exchange(held_[i], {}), events);
    }
    if (!events.empty()) exchange_->Send(events, /*is_last=*/false);
  }

  absl::Status CountEcho(const Acceptance& acceptance)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const int64_t entries =
        echoed_per_token_ *
        std::max(std::ssize(acceptance.prompt_ids),
                 std::ssize(acceptance.prompt_text) / kTextBytesPerToken);
    if (echoed_entries_ + entries > kMaxEchoedEntries) {
      return InvalidField(
          "prompt",
          "tokens and their logprobs would be repeated over {} times in "
          "the reply: lower n or logprobs, or send fewer prompts",
          kMaxEchoedEntries);
    }
    echoed_entries_ += entries;
    const int64_t total = *all_echoed_entries_ += entries;
    if (echoed_entries_ <= kSmallEchoEntries ||
        total <= kMaxTotalEchoedEntries) {
      return absl::OkStatus();
    }
    return Overloaded(
        "open replies would repeat over {} prompt tokens and logprobs between "
        "them; retry later",
        kMaxTotalEchoedEntries);
  }

  void OnReply(size_t prompt, absl::StatusOr<Reply> piece)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    if (!piece.ok()) return Fail(WithPromptIndex(prompt, piece.status()));
    if (piece->usage) --unfinished_;
    if (is_streaming()) {
      std::string events;
      writer_.WritePiece(prompt, *std::move(piece), events);
      if (unfinished_ == 0) writer_.WriteEnd(events);
      return exchange_->Send(events, /*is_last=*/unfinished_ == 0);
    }
    held_[prompt].Append(*std::move(piece));
    if (unfinished_ > 0) return;
    Response response = {.cut_short =
                             IsCutShortByPool(held_, path_.GetStatus())};
    response.body = writer_.WriteWhole(std::move(held_));
    response.usage = writer_.usage();
    exchange_->Respond(std::move(response));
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
    Response response = ErrorResponse(error, aliases_);
    if (!is_streaming()) return exchange_->Respond(std::move(response));
    std::string events;
    WriteEvent(response.body, events);
    WriteEvent(kLastEvent, events);
    exchange_->Send(events, /*is_last=*/true);
  }

  bool is_streaming() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return stream_ && unaccepted_ == 0;
  }

  RequestPath& path_;
  const std::shared_ptr<Exchange> exchange_;
  const std::vector<FieldAlias> aliases_;
  const bool stream_;
  const int64_t echoed_per_token_;
  const std::shared_ptr<std::atomic<int64_t>> all_echoed_entries_;
  const std::shared_ptr<TaskQueue> bulk_work_;  // Null if replies are small.
  // The group has its own lock, so that cancelling never waits for a large
  // reply to be written.
  RequestGroup requests_;

  Mutex mutex_;
  ReplyWriter writer_ ABSL_GUARDED_BY(mutex_);
  // For each prompt, the output that cannot be written yet.
  std::vector<Reply> held_ ABSL_GUARDED_BY(mutex_);
  size_t unaccepted_ ABSL_GUARDED_BY(mutex_);
  size_t unfinished_ ABSL_GUARDED_BY(mutex_);
  int64_t echoed_entries_ ABSL_GUARDED_BY(mutex_) = 0;
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

void StartCompletion(const CompletionContext& context,
                     CompletionRequest request, std::vector<FieldAlias> aliases,
                     std::shared_ptr<Exchange> exchange) {
  const auto completion = std::make_shared<Completion>(
      context, request, std::move(aliases), std::move(exchange));
  completion->Start(std::move(request));
}

}  // namespace quire::scheduler::openai
