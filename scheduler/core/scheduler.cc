#include "scheduler/core/scheduler.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "common/status.h"
#include "scheduler/core/step_planner.h"

namespace quire::scheduler {

Scheduler::Scheduler(const SchedulerConfig& config,
                     std::unique_ptr<Policy> policy)
    : config_(config),
      blocks_(config),
      sessions_(config, &blocks_.pool()),
      queues_(config.limits.max_seqs, std::move(policy), &blocks_, &tenants_),
      unanswered_(config.limits.max_seqs) {}

void Scheduler::SetTime(double now) {
  now_ = now;
  sessions_.Expire(now);
}

bool Scheduler::ReleaseSession(const std::string& session_id, TenantId tenant) {
  const std::optional<TenantIndex> index = tenants_.Find(tenant);
  return index && sessions_.Release(*index, session_id);
}

void Scheduler::Add(TokenRequest request) {
  std::vector<TokenId>& stop_tokens = request.sampling.stop_tokens;
  std::sort(stop_tokens.begin(), stop_tokens.end());
  Request& added = requests_[request.id];
  QUIRE_CHECK(added.choices.empty());
  added.num_unfinished = request.num_choices;
  added.choices.resize(request.num_choices);
  RequestState& state = added.state;
  state.tenant = tenants_.FindOrAdd(request.client.tenant);
  state.arrival_time = now_;
  state.max_length =
      std::min<int64_t>(std::ssize(request.prompt) + request.max_tokens,
                        config_.limits.max_length());
  state.short_rope_length = config_.limits.short_rope_length;
  state.owes_prompt_logprobs = request.sampling.prompt_logprobs != kNoLogprobs;
  state.submitted = std::move(request);
  queues_.shares().AddRequest(&state);
  if (!state.submitted.session_id.empty()) {
    added.session =
        sessions_.Enter(state.tenant, state.submitted.session_id, now_);
  }
  for (int32_t choice = 0; choice < added.num_unfinished; ++choice) {
    queues_.Enqueue(
        &added.choices[choice].emplace(&state, choice, next_arrival_++));
  }
}

void Scheduler::Cancel(RequestId request) {
  const auto found = requests_.find(request);
  if (found == requests_.end()) return;
  FinishRequest(&found->second, Ending::kCancelled, absl::OkStatus());
}

void Scheduler::Stop(RequestId request, int32_t choice) {
  const auto found = requests_.find(request);
  if (found == requests_.end()) return;
  auto& choices = found->second.choices;
  if (choice < 0 || choice >= std::ssize(choices) || !choices[choice]) return;
  Sequence& sequence = *choices[choice];
  Finish(&sequence, Ending::kStopped, NewOutput(sequence));
}

void Scheduler::FailAll(const absl::Status& error) {
  while (!requests_.empty()) {
    FinishRequest(&requests_.begin()->second, Ending::kFailed, error);
  }
}

bool Scheduler::Fail(RequestId request, const absl::Status& error) {
  const auto found = requests_.find(request);
  if (found == requests_.end() || found->second.state.started) return false;
  FinishRequest(&found->second, Ending::kFailed, error);
  return true;
}

void Scheduler::SetPaused(RequestId request, bool paused) {
  const auto found = requests_.find(request);
  if (found == requests_.end()) return;
  found->second.paused_by_submitter = paused;
  UpdatePause(&found->second);
}

void Scheduler::NoteMaskReady(const ConstrainedChoice& ready) {
  const auto found = requests_.find(ready.id);
  if (found == requests_.end()) return;
  found->second.late_choices.erase(ready.choice);
  UpdatePause(&found->second);
}

void Scheduler::UpdatePause(Request* request) {
  queues_.SetPaused(&request->state, request->paused_by_submitter ||
                                         !request->late_choices.empty());
}

void Scheduler::StartEpoch(uint64_t epoch) {
  QUIRE_CHECK(!in_epoch_);
  in_epoch_ = true;
  epoch_ = epoch;
  next_step_ = 0;
  was_idle_ = true;
}

void Scheduler::EndEpoch() {
  in_epoch_ = false;
  BlameRequestsInFlight();
  in_flight_.clear();
  queues_.RequeueAll();
  ended_constraints_.clear();
  // In order of id, so that the same calls still give the same plans.
  std::set<RequestId> late;
  for (auto& [id, request] : requests_) {
    request.state.constraint_sent = false;
    if (!std::exchange(request.late_choices, {}).empty()) late.insert(id);
  }
  for (const RequestId id : late) UpdatePause(&requests_.at(id));
  sessions_.UnpinAll();
  blocks_.ForgetAll();
}

void Scheduler::BlameRequestsInFlight() {
  // By id, since a sequence that has lost its slot since may still be the
  // cause.
  std::set<RequestId> ids;
  for (const StepInFlight& step : in_flight_) {
    for (const PlannedChunk& planned : step.chunks) ids.insert(planned.request);
  }
  std::vector<const RequestState*> blamed;
  for (const RequestId id : ids) {
    const auto found = requests_.find(id);
    if (found != requests_.end()) blamed.push_back(&found->second.state);
  }
  for (const auto& [id, error] : blame_.NoteCrash(blamed)) {
    FinishRequest(&requests_.at(id), Ending::kFailed, error);
  }
}

std::optional<StepPlan> Scheduler::Plan() {
  if (!in_epoch_ || in_flight_.size() >= kMaxStepsInFlight) return std::nullopt;
  const RequestState* suspect = blame_.Suspect();
  StepPlan plan =
      StepPlanner({config_, queues_, blocks_, sessions_, totals_, now_,
                   !in_flight_.empty(), suspect ? &suspect->share : nullptr})
          .Plan();
  if (plan.chunks.empty()) {
    was_idle_ |= in_flight_.empty();
    return std::nullopt;
  }
  plan.epoch = epoch_;
  plan.step = next_step_++;
  AddConstraints(&plan);
  StepInFlight& step = in_flight_.emplace_back();
  step.after_idle = std::exchange(was_idle_, false);
  step.chunks.reserve(plan.chunks.size());
  for (const Chunk& chunk : plan.chunks) {
    step.chunks.push_back({chunk, queues_.generation(chunk.slot),
                           queues_.SequenceIn(chunk.slot)->request().id});
  }
  return plan;
}

void Scheduler::AddConstraints(StepPlan* plan) {
  plan->ended_constraints = std::exchange(ended_constraints_, {});
  for (const SlotStart& start : plan->starts) {
    if (!start.constraint) continue;
    RequestState& state = requests_.at(*start.constraint).state;
    if (std::exchange(state.constraint_sent, true)) continue;
    plan->new_constraints.push_back(
        {*start.constraint, state.submitted.sampling.constraint});
  }
}

absl::Status Scheduler::Commit(StepResult result) {
  if (!in_epoch_ || result.epoch < epoch_) {
    totals_.stale_results += std::ssize(result.slots);
    return absl::OkStatus();
  }
  QUIRE_RETURN_IF_ERROR(Check(result));
  ++totals_.steps;
  totals_.worker_busy_seconds += 1e-6 * result.busy_micros;
  if (!in_flight_.front().after_idle) {
    totals_.worker_idle_seconds += 1e-6 * result.idle_micros;
  }
  if (!blame_.empty()) {
    for (const PlannedChunk& planned : in_flight_.front().chunks) {
      blame_.NoteStep(planned.request, totals_.steps);
    }
  }
  if (outputs_.empty()) outputs_.reserve(result.slots.size());
  for (size_t i = 0; i < result.slots.size(); ++i) {
    if (Sequence* sequence = SequenceOf(*answered_[i])) {
      CommitSlot(answered_[i]->chunk, sequence, &result.slots[i]);
    } else {
      ++totals_.stale_results;
    }
  }
  in_flight_.pop_front();
  return absl::OkStatus();
}

absl::Status Scheduler::Check(const StepResult& result) {
  if (result.epoch != epoch_ || in_flight_.empty() ||
      result.step != next_step_ - in_flight_.size()) {
    return Internal("step {} of epoch {} is not the next in flight",
                    result.step, result.epoch);
  }
  const std::vector<PlannedChunk>& chunks = in_flight_.front().chunks;
  std::fill(unanswered_.begin(), unanswered_.end(), nullptr);
  for (const PlannedChunk& planned : chunks)
    unanswered_[planned.chunk.slot] = &planned;
  answered_.clear();
  for (const SlotResult& slot : result.slots) {
    const PlannedChunk* planned =
        slot.slot >= 0 && slot.slot < config_.limits.max_seqs
            ? std::exchange(unanswered_[slot.slot], nullptr)
            : nullptr;
    if (planned == nullptr || planned->generation != slot.generation) {
      return Internal("slot {}, generation {}: not in the plan, or repeated",
                      slot.slot, slot.generation);
    }
    answered_.push_back(planned);
    const Sequence* sequence = SequenceOf(*planned);
    if (sequence == nullptr) continue;
    const absl::Status status =
        sequence->Check(slot, planned->chunk, config_.limits);
    if (!status.ok()) {
      return Internal("slot {}: {}", slot.slot, MessageOf(status));
    }
  }
  for (const PlannedChunk& planned : chunks) {
    const Chunk& chunk = planned.chunk;
    if (unanswered_[chunk.slot] != nullptr && chunk.yield == Yield::kTokens &&
        SequenceOf(planned) != nullptr) {
      return Internal("slot {}: no token", chunk.slot);
    }
  }
  return absl::OkStatus();
}

void Scheduler::CommitSlot(const Chunk& chunk, Sequence* sequence,
                           SlotResult* result) {
  if (!result->error.empty()) {
    ChoiceOutput* output = NewOutput(*sequence);
    output->error = result->request_at_fault
                        ? InvalidArgument("{}", result->error)
                        : Internal("{}", result->error);
    Finish(sequence, Ending::kFailed, output);
    return;
  }
  if (result->mask_is_late) {
    Request& request = requests_.at(sequence->request().id);
    request.late_choices.insert(sequence->choice());
    queues_.Requeue(sequence);
    UpdatePause(&request);
    return;
  }
  sequence->TakePromptLogprobs(result);
  if (result->tokens.empty()) return;
  TenantStats& tenant = tenants_[sequence->tenant()];
  if (sequence->num_generated() == 0 && sequence->choice() == 0) {
    totals_.prompt_tokens += sequence->length();
    tenant.prompt_tokens += sequence->length();
  }
  ChoiceOutput* output = NewOutput(*sequence);
  const Ending ending = sequence->TakeTokens(chunk, result, output);
  totals_.generated_tokens += std::ssize(output->tokens);
  totals_.cached_tokens += output->cached_tokens;
  tenant.generated_tokens += std::ssize(output->tokens);
  tenant.cached_tokens += output->cached_tokens;
  blame_.NoteTokens(output->request, std::ssize(output->tokens));
  if (ending != Ending::kNone) {
    Finish(sequence, ending, output);
  } else if (sequence->outgrew_short_rope()) {
    queues_.Requeue(sequence);
  } else if (output->tokens.size() > 1) {
    // Accepted drafts have raised the lower bound. The next chunk may need the
    // blocks that this moves out of a window.
    blocks_.ShareAndTrim(*sequence);
  }
}

ChoiceOutput* Scheduler::NewOutput(const Sequence& sequence) {
  ChoiceOutput& output = outputs_.emplace_back();
  output.request = sequence.request().id;
  output.choice = sequence.choice();
  return &output;
}

void Scheduler::Finish(Sequence* sequence, Ending ending,
                       ChoiceOutput* output) {
  output->ending = ending;
  if (ending == Ending::kCancelled) {
    ++totals_.cancelled_sequences;
  } else if (ending == Ending::kFailed) {
    ++totals_.failed_sequences;
  } else {
    ++totals_.finished_sequences;
  }
  Request& request = requests_.at(output->request);
  if (sequence->choice() == 0) {
    request.state.owes_prompt_logprobs = false;
    if (request.session) LeaveSession(*request.session, *sequence, ending);
  }
  queues_.Remove(sequence);
  request.choices[output->choice].reset();
  if (request.late_choices.erase(output->choice) > 0) UpdatePause(&request);
  if (--request.num_unfinished == 0) {
    if (request.state.constraint_sent) {
      ended_constraints_.push_back(output->request);
    }
    queues_.shares().RemoveRequest(&request.state);
    blame_.Forget(output->request);
    requests_.erase(output->request);
  }
  if (idle()) was_idle_ = true;
}

void Scheduler::LeaveSession(const Sessions::Ticket& ticket,
                             const Sequence& sequence, Ending ending) {
  if (sequence.running() && ending != Ending::kFailed) {
    blocks_.ShareAndTrim(sequence);
    sessions_.Pin(ticket, blocks_.ReusableBlocks(sequence));
  }
  sessions_.Leave(ticket, now_);
}

void Scheduler::FinishRequest(Request* request, Ending ending,
                              const absl::Status& error) {
  // Counted here, because the last Finish destroys `request`.
  int32_t left = request->num_unfinished;
  for (int32_t choice = 0; left > 0; ++choice) {
    std::optional<Sequence>& sequence = request->choices[choice];
    if (!sequence) continue;
    --left;
    ChoiceOutput* output = NewOutput(*sequence);
    output->error = error;
    Finish(&*sequence, ending, output);
  }
}

std::vector<ChoiceOutput> Scheduler::TakeOutputs() {
  return std::exchange(outputs_, {});
}

SchedulerStats Scheduler::stats() const {
  const int32_t running_requests = queues_.num_running_requests();
  SchedulerStats stats{
      .running_sequences = static_cast<int32_t>(queues_.running().size()),
      .waiting_sequences = queues_.num_waiting(),
      .running_requests = running_requests,
      .waiting_requests =
          static_cast<int32_t>(requests_.size()) - running_requests,
      .sessions = sessions_.size(),
      .totals = totals_,
      .tenants = tenants_.stats()};
  for (TenantIndex i = 0; i < std::ssize(stats.tenants); ++i) {
    stats.tenants[i].sessions = sessions_.size(i);
  }
  stats.totals.preemptions = queues_.num_preemptions();
  blocks_.Report(&stats);
  return stats;
}

}  // namespace quire::scheduler
