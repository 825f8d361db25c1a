#include "scheduler/core/step_planner.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "common/rounding.h"
#include "common/status.h"
#include "scheduler/core/admission.h"

namespace quire::scheduler {
namespace {

constexpr int32_t kMaxClaimsPerStep = 16;

}  // namespace

StepPlan StepPlanner::Plan() && {
  SequenceQueues& queues = state_.queues;
  if (state_.suspect != nullptr && !IsolateSuspect()) return {};
  queues.SortRunning();
  may_preempt_ =
      std::ranges::none_of(queues.running(), &Sequence::fully_planned);
  ListActive();
  const int64_t preemptions_before = queues.num_preemptions();
  if (state_.suspect == nullptr) {
    PlanClaimsOfRunning();
    PlanClaimsOfWaiting();
    if (!plan_.chunks.empty() ||
        queues.num_preemptions() > preemptions_before) {
      ListActive();
    }
  }
  if (PlanRunning()) PlanAdmissions();
  // Preemptions change who has a claim, and that may be the only way forward.
  if (plan_.chunks.empty() && queues.num_preemptions() > preemptions_before) {
    return StepPlanner(state_).Plan();
  }
  ExtendLongPrefill();
  PlanDrafts();
  for (const Chunk& chunk : plan_.chunks) {
    state_.blocks.ShareAndTrim(*queues.SequenceIn(chunk.slot));
  }
  if (!plan_.chunks.empty()) queues.NextStep();
  return std::move(plan_);
}

// A suspect runs alone, so that it is the only one to blame for another crash.
bool StepPlanner::IsolateSuspect() {
  if (state_.suspect->slots < std::ssize(state_.queues.running())) {
    state_.queues.RequeueAll();
  }
  return state_.suspect->slots > 0 || !state_.steps_in_flight;
}

void StepPlanner::ListActive() {
  active_.clear();
  active_.reserve(state_.queues.running().size());
  wanted_ = 0;
  for (Sequence* sequence : state_.queues.running()) {
    const int32_t wanted = sequence->NumWanted();
    if (wanted == 0) continue;
    if (state_.InPlan(*sequence) && !sequence->prefilling()) continue;
    active_.push_back(sequence);
    wanted_ += wanted;
  }
}

// Claims leave the running sequences most of the step.
bool StepPlanner::MayClaim() const {
  return std::ssize(plan_.chunks) <
         std::min(kMaxClaimsPerStep,
                  DivideUp(state_.config.limits.max_batch_tokens, 2));
}

// This comes first, because a sequence that is in the plan cannot be a victim.
void StepPlanner::PlanClaimsOfRunning() {
  BlockTables& blocks = state_.blocks;
  if (blocks.pool().num_available() >= state_.config.limits.num_groups() ||
      !claims_.AnyoneHoldsTooMuch()) {
    return;
  }
  std::vector<Sequence*> stalled;
  std::ranges::copy_if(active_, std::back_inserter(stalled),
                       [&](Sequence* s) { return blocks.Room(*s, 1) == 0; });
  for (Sequence* sequence : stalled) {
    if (!sequence->running() || !MayClaim() ||
        claims_.BlockVictim(*sequence, 0) == nullptr) {
      continue;
    }
    while (MakeRoom(*sequence, 1) == 0) {
      Sequence* victim = claims_.BlockVictim(*sequence, 0);
      if (victim == nullptr) break;
      state_.queues.Preempt(victim);
    }
    if (blocks.Room(*sequence, 1) > 0) AddChunk(sequence, 1);
  }
}

void StepPlanner::PlanClaimsOfWaiting() {
  using Load = Admission::Load;
  const ShareTree& shares = state_.queues.shares();
  if (shares.root().by_slots.empty()) return;
  const bool uses_all = wanted_ >= budget_.left();
  if (!(uses_all && shares.num_connections() > 1) &&
      !claims_.AnyoneHoldsTooMuch()) {
    return;
  }
  const Load load = !uses_all             ? Load::kLeaveSome
                    : SpanShares(active_) ? Load::kDivideAll
                                          : Load::kUseAll;
  Admission admission(&state_, &claims_, &plan_.starts);
  while (MayClaim()) {
    Sequence* sequence = admission.AdmitByClaim(load);
    if (sequence == nullptr) return;
    AddFirstChunk(sequence, 1);
  }
}

bool StepPlanner::PlanRunning() {
  const bool has_claims = !plan_.chunks.empty();
  plan_.chunks.reserve(state_.queues.running().size());
  if (!has_claims && (wanted_ <= budget_.left() || !SpanShares(active_))) {
    return PlanInOrder({});
  }
  if (PlanInOrder(
          DivideBudget(active_, budget_.left(), state_.config.limits))) {
    return true;
  }
  // Others may have blocks for the tokens that some could not use.
  ListActive();
  PlanInOrder({});
  return false;
}

bool StepPlanner::PlanInOrder(std::span<const int32_t> grants) {
  const int64_t preemptions_before = state_.queues.num_preemptions();
  bool starved = false;
  for (size_t i = 0; i < active_.size() && budget_.left() > 0; ++i) {
    Sequence* sequence = active_[i];
    if (!sequence->running()) continue;
    const int32_t wanted =
        grants.empty() ? budget_.Allowance(sequence->progress().remaining())
                       : grants[sequence->slot()];
    const int32_t num_tokens =
        MakeRoom(*sequence, wanted, std::span(active_).subspan(i + 1));
    if (num_tokens > 0) AddChunk(sequence, num_tokens);
    starved |= num_tokens < wanted;
  }
  return !starved && state_.queues.num_preemptions() == preemptions_before;
}

void StepPlanner::PlanAdmissions() {
  Admission admission(&state_, &claims_, &plan_.starts);
  while (Sequence* sequence = admission.AdmitNext(budget_)) {
    AddFirstChunk(sequence,
                  budget_.Allowance(sequence->progress().remaining()));
  }
}

int32_t StepPlanner::MakeRoom(const Sequence& sequence, int32_t wanted,
                              std::span<Sequence* const> behind) {
  while (true) {
    const int32_t room = state_.blocks.Room(sequence, wanted);
    if (room == wanted) return room;
    if (state_.ReclaimIdleBlocks()) continue;
    Sequence* victim = may_preempt_ ? VictimAmong(behind) : nullptr;
    if (victim == nullptr || victim == &sequence) return room;
    state_.queues.Preempt(victim);
  }
}

Sequence* StepPlanner::VictimAmong(std::span<Sequence* const> behind) {
  const auto last = std::find_if(
      behind.rbegin(), behind.rend(),
      [&](const Sequence* s) { return s->running() && !state_.InPlan(*s); });
  if (last == behind.rend()) return nullptr;
  if (!claims_.AnyoneHoldsTooMuch()) return *last;
  // The last in the order is spared if it would only claim its blocks back.
  Sequence* debtor = claims_.Debtor(**last);
  if (debtor == nullptr) return *last;
  return state_.InPlan(*debtor) ? nullptr : debtor;
}

void StepPlanner::AddFirstChunk(Sequence* sequence, int32_t wanted) {
  const int32_t num_tokens = MakeRoom(*sequence, wanted);
  QUIRE_CHECK(num_tokens > 0);
  AddChunk(sequence, num_tokens);
}

void StepPlanner::AddChunk(Sequence* sequence, int32_t num_tokens) {
  size_t index = plan_.chunks.size();
  if (state_.InPlan(*sequence)) {
    index = std::ranges::find(plan_.chunks, sequence->slot(), &Chunk::slot) -
            plan_.chunks.begin();
  } else {
    const int32_t remaining = sequence->progress().remaining();
    if (budget_.IsLong(remaining) && !first_long_chunk_) {
      first_long_chunk_ = index;
    }
    budget_.NoteTurn(remaining);
    sequence->standing().NoteChunk(state_.queues.step(),
                                   sequence->NumRecomputedBy(1) > 0);
    plan_.chunks.push_back({.slot = sequence->slot()});
  }
  Extend(&plan_.chunks[index], num_tokens);
}

void StepPlanner::Extend(Chunk* chunk, int32_t num_tokens) {
  Sequence* sequence = state_.queues.SequenceIn(chunk->slot);
  state_.totals.recomputed_tokens += sequence->NumRecomputedBy(num_tokens);
  sequence->PlanTokens(num_tokens, chunk);
  state_.blocks.Grow(*sequence, &plan_.block_edits);
  budget_.Spend(num_tokens);
}

void StepPlanner::ExtendLongPrefill() {
  if (!first_long_chunk_) return;
  Chunk& chunk = plan_.chunks[*first_long_chunk_];
  const Sequence* sequence = state_.queues.SequenceIn(chunk.slot);
  Extend(&chunk, state_.blocks.Room(*sequence, budget_.left()));
}

// Drafts may come to nothing, so they get only the budget and the blocks that
// known tokens have left.
void StepPlanner::PlanDrafts() {
  for (Chunk& chunk : plan_.chunks) {
    const int32_t allowed =
        std::min(state_.config.limits.max_drafts, budget_.left());
    if (allowed == 0) return;
    if (chunk.yield != Yield::kTokens) continue;
    Sequence* sequence = state_.queues.SequenceIn(chunk.slot);
    const int32_t wanted = std::min(allowed, sequence->NumUnplanned());
    sequence->PlanDrafts(state_.blocks.Room(*sequence, wanted), &chunk);
    state_.blocks.Grow(*sequence, &plan_.block_edits);
    budget_.Spend(chunk.num_drafts);
  }
}

}  // namespace quire::scheduler
