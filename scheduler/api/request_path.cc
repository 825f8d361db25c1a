#include "scheduler/api/request_path.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "common/error_details.h"
#include "common/status.h"
#include "scheduler/api/reply_builder.h"
#include "scheduler/api/reply_memory.h"
#include "scheduler/api/request_record.h"

namespace quire::scheduler {
namespace {

// Encoding an input of this size delays others by some tens of milliseconds.
constexpr size_t kShortInputBytes = size_t{128} << 10;
// Roughly the memory that an open call uses in addition to its input.
constexpr size_t kCallBytes = size_t{4} << 10;
constexpr size_t kMaxUndispatchedBytes = size_t{4} << 20;

size_t OutputBytes(const std::vector<ChoiceOutput>& outputs) {
  size_t bytes = outputs.size() * sizeof(ChoiceOutput);
  for (const ChoiceOutput& output : outputs) {
    for (const PositionLogprobs& position : output.logprobs) {
      bytes += sizeof(position) + position.top.size() * sizeof(TokenLogprob);
    }
  }
  return bytes;
}

}  // namespace

struct RequestPath::Generation {
  Generation(RequestId request, std::shared_ptr<Caller> from,
             std::string public_id, Metrics* metrics)
      : id(request),
        caller(std::move(from)),
        record(std::move(public_id), caller->client().tenant, metrics) {}

  // Runs on the output thread, so that `on_accepted` precedes the first piece.
  void NotifyAccepted() {
    if (on_accepted) std::exchange(on_accepted, {})(std::move(acceptance));
  }

  // Once a request runs, only its grammar can prove invalid.
  absl::Status Blame(const absl::Status& error) const {
    if (grammar_field.empty() || !absl::IsInvalidArgument(error)) return error;
    return WithField(error, grammar_field);
  }

  Reply TakePiece() {
    Reply piece = builder->Take();
    memory->Attach(piece);
    return piece;
  }

  const RequestId id;
  const std::shared_ptr<Caller> caller;
  RequestRecord record;
  Callback<Reply> on_reply;
  bool stream = false;
  std::atomic<bool> paused = false;
  // These wait here for the grammar, so that they never outlast their lease.
  TokenRequest unsubmitted;
  Constraint constraint;
  // After submission, only the output thread uses the fields below.
  std::function<void(Acceptance)> on_accepted;
  Acceptance acceptance;
  std::optional<ReplyBuilder> builder;
  std::optional<ReplyMemory> memory;
  std::string grammar_field;
  bool has_output = false;
};

RequestPath::RequestPath(Engine& engine, const Tokenizer& tokenizer,
                         RequestPathOptions options)
    : engine_(engine),
      tokenizer_(tokenizer),
      metrics_(options.metrics),
      preparer_(tokenizer, std::move(options)) {
  if (auto vocabulary = preparer_.constrainer().MakeVocabulary()) {
    engine_.SetGrammarVocabulary(std::move(vocabulary));
  }
}

RequestId RequestPath::Generate(std::shared_ptr<Caller> caller,
                                GenerationRequest request,
                                Callback<Reply> on_reply,
                                std::function<void(Acceptance)> on_accepted) {
  const RequestId id = next_id_++;
  const auto generation = std::make_shared<Generation>(
      id, std::move(caller), request.public_id, metrics_);
  generation->on_reply = std::move(on_reply);
  generation->on_accepted = std::move(on_accepted);
  generation->stream = request.stream;
  absl::Status opened = preparer_.CheckExtensions(request);
  if (opened.ok()) {
    // A full queue then costs no tokenizing. `n` is not yet checked.
    opened = engine_.CheckRoom(generation->caller->client(), /*num_choices=*/1);
  }
  if (opened.ok()) opened = Open(generation);
  if (!opened.ok()) {
    generation->record.End(opened);
    generation->on_reply(opened);
    return id;
  }
  const size_t bytes = InputBytes(request);
  PostInput(generation->caller, bytes,
            [this, id,
             request = std::move(request)](const absl::Status& queued) mutable {
              const absl::Status status =
                  queued.ok() ? Admit(id, std::move(request)) : queued;
              if (!status.ok()) Finish(id, status);
            });
  return id;
}

absl::Status RequestPath::CheckList(const std::shared_ptr<Caller>& caller,
                                    const GenerationRequest& settings,
                                    size_t num_prompts) const {
  const std::optional<StepLimits> limits = engine_.GetLimits();
  if (!limits) return absl::OkStatus();
  return ReplyMemory::CheckList(caller, settings, num_prompts,
                                limits->max_length());
}

void RequestPath::Cancel(RequestId id, const absl::Status& why) {
  if (Close(id, why)) engine_.Cancel(id);
}

void RequestPath::CountRefusal(std::string public_id, TenantId tenant,
                               const absl::Status& reason) {
  RequestRecord(std::move(public_id), tenant, metrics_).End(reason);
}

void RequestPath::Tokenize(const std::shared_ptr<Caller>& caller, Prompt prompt,
                           std::optional<bool> add_special_tokens,
                           Callback<std::vector<TokenId>> done) {
  const size_t bytes = InputBytes(prompt);
  PostInput(caller, bytes,
            [this, caller, add_special_tokens, prompt = std::move(prompt),
             done = std::move(done)](const absl::Status& queued) mutable {
              if (!queued.ok()) return done(queued);
              auto encoded = preparer_.encoder().Encode(
                  std::move(prompt), add_special_tokens, caller,
                  /*limits=*/nullptr);
              if (!encoded.ok()) return done(encoded.status());
              done(std::move(encoded->ids));
            });
}

void RequestPath::Detokenize(const std::shared_ptr<Caller>& caller,
                             std::vector<TokenId> tokens,
                             bool skip_special_tokens,
                             Callback<std::string> done) {
  const size_t bytes = tokens.size() * sizeof(TokenId);
  PostInput(caller, bytes,
            [this, caller, skip_special_tokens, tokens = std::move(tokens),
             done = std::move(done)](const absl::Status& queued) {
              MemoryLease memory(caller);
              if (!queued.ok()) return done(queued);
              done(DecodeTokens(tokenizer_, tokens, skip_special_tokens,
                                engine_.GetLimits(), memory));
            });
}

void RequestPath::ReleaseSession(const Caller& caller,
                                 const std::string& session_id,
                                 std::function<void(absl::Status)> done) {
  const absl::Status valid = session_id.empty()
                                 ? InvalidField("session_id", "is empty")
                                 : CheckSessionId(session_id);
  if (!valid.ok()) return done(valid);
  engine_.ReleaseSession(
      caller.client().tenant, session_id, [done = std::move(done)](bool found) {
        if (found) return done(absl::OkStatus());
        done(WithField(
            NotFound("session_id names no session: it was never used, "
                     "was released or has expired"),
            "session_id"));
      });
}

EngineStatus RequestPath::GetStatus() const {
  EngineStatus status = engine_.GetStatus();
  if (draining_) status.ready = false;
  return status;
}

size_t RequestPath::open_requests() const {
  const MutexLock lock(mutex_);
  return open_.size();
}

size_t RequestPath::paused_requests() const {
  const MutexLock lock(mutex_);
  return std::ranges::count_if(
      open_, [](const auto& entry) { return entry.second->paused.load(); });
}

void RequestPath::Deliver(std::vector<ChoiceOutput> outputs) {
  const size_t bytes = OutputBytes(outputs);
  {
    // Only a tiny model outruns the output thread, and it must then wait.
    const MutexLock lock(backlog_mutex_);
    while (backlog_bytes_ > kMaxUndispatchedBytes) {
      backlog_shrank_.Wait(backlog_mutex_);
    }
    backlog_bytes_ += bytes;
  }
  outputs_.Post([this, bytes, outputs = std::move(outputs)](
                    const absl::Status& queued) mutable {
    if (queued.ok()) Dispatch(outputs);
    const MutexLock lock(backlog_mutex_);
    backlog_bytes_ -= bytes;
    backlog_shrank_.NotifyOne();
  });
}

void RequestPath::Shutdown() {
  StartDraining();
  short_inputs_.Close();
  long_inputs_.Close();
  compiler_.Close();
  outputs_.Close();
  std::vector<RequestId> abandoned;
  {
    const MutexLock lock(mutex_);
    for (const auto& entry : open_) abandoned.push_back(entry.first);
  }
  for (const RequestId id : abandoned) {
    engine_.Cancel(id);
    Finish(id, ShuttingDown());
  }
}

absl::Status RequestPath::Open(const std::shared_ptr<Generation>& generation) {
  const MutexLock lock(mutex_);
  if (draining_) return ShuttingDown();
  open_.emplace(generation->id, generation);
  return absl::OkStatus();
}

void RequestPath::PostInput(const std::shared_ptr<Caller>& caller, size_t bytes,
                            TaskQueue::Task task) {
  MemoryLease memory(caller);
  const absl::Status fits = memory.Resize(kCallBytes + bytes, "the input");
  if (!fits.ok()) return task(fits);
  TaskQueue& queue = bytes <= kShortInputBytes ? short_inputs_ : long_inputs_;
  queue.Post(caller->client(), kCallBytes + bytes,
             [memory = std::move(memory),
              task = std::move(task)](const absl::Status& queued) mutable {
               task(queued.ok() && memory.caller()->has_left()
                        ? absl::CancelledError()
                        : queued);
             });
}

absl::Status RequestPath::Admit(RequestId id, GenerationRequest request) {
  const std::shared_ptr<Generation> generation = Find(id);
  if (!generation) return absl::OkStatus();
  const std::optional<StepLimits> limits = engine_.GetLimits();
  if (!limits) return NotReady();
  QUIRE_ASSIGN_OR_RETURN(
      PreparedRequest prepared,
      preparer_.Prepare(id, std::move(request), generation->caller, *limits,
                        generation->record));
  generation->builder.emplace(std::move(prepared.builder));
  generation->memory.emplace(std::move(prepared.memory));
  generation->acceptance = std::move(prepared.acceptance);
  std::optional<ConstraintDraft>& draft = prepared.constraint;
  if (!draft) return Submit(*generation, std::move(prepared.tokens));
  generation->unsubmitted = std::move(prepared.tokens);
  generation->constraint = std::move(draft->constraint);
  generation->grammar_field = std::move(draft->field);
  if (!draft->grammar) return SubmitConstrained(id, CheckedGrammar());
  compiler_.Compile(generation->caller, *std::move(draft->grammar),
                    [this, id](const ConstraintCompiler::Result& checked) {
                      const absl::Status status =
                          checked.ok() ? SubmitConstrained(id, **checked)
                                       : checked.status();
                      if (!status.ok()) Finish(id, status);
                    });
  return absl::OkStatus();
}

absl::Status RequestPath::SubmitConstrained(RequestId id,
                                            const CheckedGrammar& checked) {
  const std::shared_ptr<Generation> generation = Find(id);
  if (!generation) return absl::OkStatus();
  QUIRE_RETURN_IF_ERROR(
      generation->memory->KeepConstraint(checked.grammar.size()));
  Constraint constraint = std::move(generation->constraint);
  constraint.grammar = checked.grammar;
  constraint.grammar_key = checked.key;
  TokenRequest request = std::move(generation->unsubmitted);
  request.sampling.constraint =
      std::make_shared<const Constraint>(std::move(constraint));
  return Submit(*generation, std::move(request));
}

absl::Status RequestPath::Submit(const Generation& generation,
                                 TokenRequest request) {
  const RequestId id = generation.id;
  const bool notify = generation.on_accepted != nullptr;
  {
    // Submitting under the lock keeps Cancel from missing the request.
    const MutexLock lock(mutex_);
    if (!open_.contains(id)) return absl::OkStatus();
    QUIRE_RETURN_IF_ERROR(engine_.Submit(std::move(request)));
  }
  if (notify) {
    outputs_.Post([this, id](const absl::Status& queued) {
      if (const auto open = Find(id); open && queued.ok())
        open->NotifyAccepted();
    });
  }
  return absl::OkStatus();
}

void RequestPath::Dispatch(std::vector<ChoiceOutput>& outputs) {
  const auto now = RequestRecord::Clock::now();
  // A request gets one piece for all of its choices.
  std::vector<std::shared_ptr<Generation>> with_output;
  for (ChoiceOutput& output : outputs) {
    const RequestId id = output.request;
    std::shared_ptr<Generation> generation = Find(id);
    if (!generation) continue;
    generation->NotifyAccepted();
    ReplyBuilder& builder = *generation->builder;
    if (builder.HasFinished(output.choice)) continue;
    const absl::Status status = output.ending == Ending::kFailed
                                    ? generation->Blame(output.error)
                                    : generation->memory->Add(output);
    if (!status.ok()) {
      generation->has_output = false;
      engine_.Cancel(id);
      Finish(id, status);
      continue;
    }
    builder.Add(output);
    generation->record.Add(output, builder.usage(), now);
    if (output.ending == Ending::kNone && builder.HasFinished(output.choice)) {
      engine_.Stop(id, output.choice);
    }
    if (!std::exchange(generation->has_output, true)) {
      with_output.push_back(std::move(generation));
    }
  }
  for (const auto& generation : with_output) {
    if (!std::exchange(generation->has_output, false)) continue;
    if (generation->builder->done()) {
      Finish(generation->id, generation->TakePiece());
    } else if (generation->stream) {
      generation->on_reply(generation->TakePiece());
      PauseIfUnread(generation);
    }
  }
}

void RequestPath::PauseIfUnread(const std::shared_ptr<Generation>& generation) {
  if (generation->paused || !generation->caller->backed_up()) return;
  const RequestId id = generation->id;
  generation->paused = true;
  engine_.SetPaused(id, true);
  generation->caller->OnDrained([this, id] {
    // In this order, so that the next pause cannot reach the engine first.
    engine_.SetPaused(id, false);
    if (const auto open = Find(id)) open->paused = false;
  });
}

void RequestPath::Finish(RequestId id, absl::StatusOr<Reply> last) {
  if (const auto generation = Close(id, last.status())) {
    generation->on_reply(std::move(last));
  }
}

std::shared_ptr<RequestPath::Generation> RequestPath::Close(
    RequestId id, const absl::Status& ending) {
  MutexLock lock(mutex_);
  const auto node = open_.extract(id);
  lock.Unlock();
  if (!node) return nullptr;
  Generation& generation = *node.mapped();
  if (ending.ok()) {
    generation.record.End(generation.builder->reached_length_limit()
                              ? Outcome::kLength
                              : Outcome::kStop);
  } else {
    generation.record.End(ending);
  }
  return node.mapped();
}

std::shared_ptr<RequestPath::Generation> RequestPath::Find(RequestId id) const {
  const MutexLock lock(mutex_);
  const auto found = open_.find(id);
  return found == open_.end() ? nullptr : found->second;
}

}  // namespace quire::scheduler
