#include "scheduler/engine/engine_loop.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "common/error_details.h"
#include "common/log.h"
#include "common/process/thread_watch.h"
#include "common/status.h"

namespace quire::scheduler {

EngineLoop::EngineLoop(EngineOptions options, EngineCallbacks callbacks,
                       Mailbox* mailbox)
    : options_(std::move(options)),
      callbacks_(std::move(callbacks)),
      mailbox_(*mailbox),
      group_(&options_, this),
      outage_(options_.flags.outage_timeout_seconds) {}

void EngineLoop::Run() {
  WatchedThread watched("engine");
  while (true) {
    watched.Beat();
    Mail mail = mailbox_.Take(
        std::min(NextDeadline(), Clock::now() + kHeartbeatPeriod));
    if (scheduler_) scheduler_->SetTime(SecondsSince(began_));
    for (const WorkerEvent& event : mail.events) {
      if (auto result = group_.Handle(event)) Commit(*std::move(result));
    }
    if (mail.vocabulary) group_.SetGrammarVocabulary(*mail.vocabulary);
    TakeRequests(&mail);
    ReleaseSessions(&mail);
    if (mail.last) break;
    group_.SetIdle(!scheduler_ || scheduler_->idle());
    group_.CheckDeadlines();
    CheckOutage();
    SubmitSteps();
    Publish();
    LogLoad();
  }
  Stop();
}

Time EngineLoop::NextDeadline() const {
  Time deadline = std::min(group_.NextDeadline(), outage_.deadline());
  if (scheduler_ && !scheduler_->idle()) {
    deadline = std::min(deadline, next_load_log_);
  }
  const auto expiry = scheduler_ ? scheduler_->NextExpiry() : std::nullopt;
  return expiry ? std::min(deadline, SecondsAfter(began_, *expiry)) : deadline;
}

void EngineLoop::TakeRequests(Mail* mail) {
  if (!scheduler_) return;
  for (TokenRequest& request : mail->requests) {
    scheduler_->Add(std::move(request));
  }
  for (const RequestId id : mail->displaced) {
    const absl::Status error = Overloaded(
        "the queue is full (--max-seqs plus --max-waiting), and this request "
        "gave way to a client that had less of it");
    if (!scheduler_->Fail(id, error)) mailbox_.Spare(id);
  }
  for (const Pause& pause : mail->pauses) {
    scheduler_->SetPaused(pause.request, pause.paused);
  }
  for (const EndRequest& order : mail->end_requests) {
    if (order.choice) {
      scheduler_->Stop(order.request, *order.choice);
    } else {
      scheduler_->Cancel(order.request);
    }
  }
}

void EngineLoop::ReleaseSessions(Mail* mail) {
  for (SessionRelease& release : mail->releases) {
    const bool existed = scheduler_ && scheduler_->ReleaseSession(
                                           release.session_id, release.tenant);
    answers_.emplace_back(
        [done = std::move(release.done), existed] { done(existed); });
  }
}

void EngineLoop::CheckOutage() {
  if (group_.serving() && scheduler_->idle()) outage_.NoteProgress();
  outage_.Check(Clock::now());
  // Repeated on every turn, since requests may have been accepted just as the
  // outage began.
  if (!outage_.error().ok()) scheduler_->FailAll(outage_.error());
}

void EngineLoop::SubmitSteps() {
  if (!group_.serving()) return;
  while (const std::optional<StepPlan> plan = scheduler_->Plan()) {
    group_.Submit(*plan);
    StepRecord& record = steps_in_flight_.emplace_back(
        StepRecord{.epoch = plan->epoch,
                   .step = plan->step,
                   .submitted = Clock::now(),
                   .num_sequences = static_cast<int32_t>(plan->chunks.size()),
                   .token_budget = status_.limits.max_batch_tokens});
    for (const Chunk& chunk : plan->chunks) {
      record.num_tokens += chunk.num_tokens + chunk.num_drafts;
    }
  }
}

void EngineLoop::Publish() {
  const bool was_ready = std::exchange(status_.ready, group_.serving());
  status_.collective = group_.collective();
  status_.number_types = group_.number_types();
  status_.ranks = group_.ranks();
  std::vector<ChoiceOutput> outputs;
  if (scheduler_) {
    status_.stats = scheduler_->stats();
    status_.tenants = std::make_shared<const std::vector<TenantStats>>(
        std::exchange(status_.stats.tenants, {}));
    outputs = scheduler_->TakeOutputs();
  }
  mailbox_.Publish(status_, outage_.error(), outputs);
  for (const StepRecord& step : finished_steps_) callbacks_.on_step(step);
  finished_steps_.clear();
  if (status_.ready != was_ready && callbacks_.on_ready_changed) {
    callbacks_.on_ready_changed(status_.ready);
  }
  if (!outputs.empty() && callbacks_.on_outputs) {
    callbacks_.on_outputs(std::move(outputs));
  }
  for (const auto& answer : std::exchange(answers_, {})) answer();
}

void EngineLoop::LogLoad() {
  constexpr double kPeriodSeconds = 10;
  if (!scheduler_ || scheduler_->idle() || Clock::now() < next_load_log_) {
    return;
  }
  next_load_log_ = SecondsFromNow(kPeriodSeconds);
  const SchedulerStats& stats = status_.stats;
  LogLine(LogLevel::kInfo, "busy",
          {{"running", stats.running_requests},
           {"waiting", stats.waiting_requests},
           {"free_blocks", stats.free_blocks},
           {"cached_blocks", stats.cached_blocks},
           {"pinned_blocks", stats.pinned_blocks},
           {"active_blocks", stats.active_blocks}});
}

void EngineLoop::Stop() {
  if (!fatal_error_.ok() && callbacks_.on_fatal_error) {
    callbacks_.on_fatal_error(fatal_error_);
  }
  if (scheduler_) scheduler_->FailAll(Unavailable("the server has shut down"));
  group_.CloseAll(fatal_error_);
  Publish();
}

void EngineLoop::OnServing(uint64_t epoch, const StepLimits& limits) {
  if (scheduler_) {
    ++status_.recoveries;
  } else {
    const SchedulerFlags& flags = options_.flags;
    status_.limits = limits;
    status_.model_identity = group_.model_identity();
    scheduler_.emplace(
        SchedulerConfig{.limits = limits,
                        .prefix_cache = !flags.no_prefix_cache,
                        .session_ttl_seconds = flags.session_ttl_seconds,
                        .session_quota = flags.session_quota},
        MakePolicy(flags.policy));
    scheduler_->SetTime(SecondsSince(began_));
  }
  scheduler_->StartEpoch(epoch);
  outage_.NoteReturn();
}

void EngineLoop::Commit(StepResult result) {
  constexpr double kSecondsPerMicro = 1e-6;
  const double busy =
      static_cast<double>(result.busy_micros) * kSecondsPerMicro;
  const double idle =
      static_cast<double>(result.idle_micros) * kSecondsPerMicro;
  const bool made_tokens =
      std::any_of(result.slots.begin(), result.slots.end(),
                  [](const SlotResult& slot) { return !slot.tokens.empty(); });
  // The core takes only the result of the oldest step in flight.
  const absl::Status status = scheduler_->Commit(std::move(result));
  if (!status.ok()) {
    group_.RejectResult(status);
    return;
  }
  if (made_tokens) outage_.NoteProgress();

  StepRecord record = steps_in_flight_.front();
  steps_in_flight_.pop_front();
  record.answered = Clock::now();
  record.busy_seconds = busy;
  record.idle_seconds = idle;
  if (callbacks_.on_step) finished_steps_.push_back(record);
}

void EngineLoop::OnSaturatedKv(uint64_t count) {
  constexpr double kPeriodSeconds = 600;
  status_.saturated_kv += count;
  if (Clock::now() < next_saturation_log_) return;
  next_saturation_log_ = SecondsFromNow(kPeriodSeconds);
  LogLine(LogLevel::kWarning,
          "keys or values saturated the KV cache's type, so answers may be "
          "wrong or fail; --kv-dtype bf16 holds them",
          {{"saturated_values", status_.saturated_kv}});
}

void EngineLoop::OnMaskReady(const ConstrainedChoice& ready) {
  scheduler_->NoteMaskReady(ready);
}

void EngineLoop::OnEpochEnded() {
  scheduler_->EndEpoch();
  steps_in_flight_.clear();
  outage_.NoteLoss(Clock::now());
}

void EngineLoop::OnFatalError(const absl::Status& error) {
  fatal_error_ = error;
  mailbox_.Close();
}

}  // namespace quire::scheduler
