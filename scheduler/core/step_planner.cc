#include "scheduler/core/step_planner.h"

#include <algorithm>
#include <utility>

#include "common/rounding.h"
#include "common/status.h"

namespace quire::scheduler {

StepPlan StepPlanner::Plan() && {
  const SequenceQueues& queues = state_.queues;
  if (!queues.running().empty() && queues.running()[0]->suspect()) {
    PlanRunning();
  } else if (!queues.waiting().empty() &&
             (*queues.waiting().begin())->suspect()) {
    PlanSuspect();
  } else if (PlanRunning()) {
    PlanAdmissions();
  }
  ExtendLongPrefill();
  PlanDrafts();
  for (const Chunk& chunk : plan_.chunks) {
    state_.blocks.ShareAndTrim(*queues.SequenceIn(chunk.slot));
  }
  return std::move(plan_);
}

bool StepPlanner::PlanRunning() {
  state_.queues.SortRunning();
  const std::vector<Sequence*>& running = state_.queues.running();
  // Blocks come back within a step from a sequence whose last token is in
  // flight, and waiting for them costs less than recomputing a victim.
  const bool may_preempt =
      std::none_of(running.begin(), running.end(),
                   [](const Sequence* s) { return s->fully_planned(); });
  plan_.chunks.reserve(running.size());
  const int64_t preemptions_before = state_.totals.preemptions;
  bool starved = false;
  // By index, because preemption shortens `running`.
  for (size_t i = 0; i < running.size() && budget_ > 0; ++i) {
    Sequence* sequence = running[i];
    if (sequence->fully_planned() || sequence->paused()) continue;
    const int32_t wanted = Allowance(sequence->progress().remaining());
    const int32_t num_tokens = MakeRoom(*sequence, wanted, may_preempt);
    if (num_tokens > 0) AddChunk(sequence, num_tokens);
    starved |= num_tokens < wanted;
  }
  return !starved && state_.totals.preemptions == preemptions_before;
}

void StepPlanner::PlanAdmissions() {
  const SequenceQueues& queues = state_.queues;
  auto next = queues.waiting().begin();
  int32_t spare_slots = queues.num_free_slots();
  const auto has_candidate = [&] {
    return next != queues.waiting().end() && spare_slots > 0 && budget_ > 0;
  };
  if (!has_candidate()) return;
  int64_t spare_blocks = SpareBlocks();
  // A skipped sequence still uses up a spare slot, which bounds the search.
  for (; has_candidate(); --spare_slots) {
    Sequence* sequence = *next++;
    if (sequence->paused()) continue;
    const AdmissionEstimate& estimate = sequence->estimate();
    if (sequence->awaits_prompt_logprobs() || TrailsLeader(estimate)) continue;
    // Any sequence fits when it is alone, since sessions can then be unpinned.
    const auto fits = [&] {
      return estimate.demand <= spare_blocks || queues.running().empty();
    };
    CacheHit hit;
    if (estimate.as_of != queues.num_admissions() ||
        (fits() && Allowance(estimate.uncached_tokens) > 0)) {
      hit = LookUp(sequence);
      if (hit.awaited != nullptr) continue;
    }
    if (!fits()) return;
    spare_blocks -= estimate.demand;
    const int32_t wanted = Allowance(estimate.uncached_tokens);
    if (wanted > 0) Admit(sequence, hit, wanted);
  }
}

// A suspect runs alone, so that it is the only one to blame for another crash.
void StepPlanner::PlanSuspect() {
  state_.queues.RequeueAll();
  if (state_.steps_in_flight) return;
  Sequence* sequence = *state_.queues.waiting().begin();
  const CacheHit hit = LookUp(sequence);
  Admit(sequence, hit, Allowance(sequence->length() - hit.num_tokens));
}

int64_t StepPlanner::SpareBlocks() const {
  int64_t spare = state_.blocks.pool().num_available();
  for (const Sequence* sequence : state_.queues.running()) {
    spare -= state_.blocks.Demand(
        *sequence, WithMargin(*sequence, sequence->progress().known().upper));
  }
  return spare;
}

CacheHit StepPlanner::LookUp(Sequence* sequence) {
  ++state_.totals.cache_lookups;
  const CacheHit hit = state_.blocks.Lookup(*sequence);
  if (hit.awaited != nullptr) {
    sequence->estimate() = {.leader = LeaderOf(*sequence, hit)};
  } else {
    const int32_t length = sequence->length();
    sequence->estimate() = {
        .as_of = state_.queues.num_admissions(),
        .uncached_tokens = length - hit.num_tokens,
        .demand = state_.blocks.Demand(hit, WithMargin(*sequence, length))};
  }
  return hit;
}

AdmissionEstimate::Leader StepPlanner::LeaderOf(const Sequence& sequence,
                                                const CacheHit& hit) const {
  const std::vector<Sequence*>& running = state_.queues.running();
  const auto writer = std::find_if(
      running.begin(), running.end(),
      [&](const Sequence* s) { return state_.blocks.Writes(*s, hit.awaited); });
  QUIRE_CHECK(writer != running.end());
  const std::vector<TokenId>& own = sequence.request().prompt;
  const std::vector<TokenId>& other = (*writer)->request().prompt;
  // A sequence computes its last token itself.
  const auto own_end =
      std::mismatch(own.begin(), own.end() - 1, other.begin(), other.end())
          .first;
  const auto common = static_cast<int32_t>(own_end - own.begin());
  const SlotId slot = (*writer)->slot();
  return {slot, state_.queues.generation(slot),
          common - common % state_.config.limits.block_size};
}

bool StepPlanner::TrailsLeader(const AdmissionEstimate& estimate) const {
  if (!estimate.leader) return false;
  const auto& [slot, generation, common_tokens] = *estimate.leader;
  const Sequence* leader = state_.queues.SequenceIn(slot, generation);
  return leader != nullptr &&
         leader->progress().computed().lower < common_tokens;
}

int32_t StepPlanner::Allowance(int32_t remaining) const {
  if (remaining > longest_allowed_.value_or(remaining)) return 0;
  if (remaining > state_.config.limits.max_batch_tokens)
    return DivideUp(budget_, 2);
  return std::min(remaining, budget_);
}

int32_t StepPlanner::MakeRoom(const Sequence& sequence, int32_t wanted,
                              bool may_preempt) {
  const std::vector<Sequence*>& running = state_.queues.running();
  while (true) {
    const int32_t room = state_.blocks.Room(sequence, wanted);
    if (room == wanted) return room;
    if (may_preempt && running.back() != &sequence) {
      ++state_.tenants[running.back()->tenant()].preemptions;
      state_.queues.RequeueLast();
      ++state_.totals.preemptions;
    } else if (room > 0 || running.size() > 1 ||
               !state_.sessions.UnpinOldest()) {
      return room;
    }
  }
}

int32_t StepPlanner::WithMargin(const Sequence& sequence,
                                int32_t length) const {
  // The last token is never computed, so it needs no KV.
  return length + std::min(state_.config.admission_margin,
                           sequence.max_length() - 1 - length);
}

void StepPlanner::Admit(Sequence* sequence, const CacheHit& hit,
                        int32_t wanted) {
  plan_.starts.push_back(state_.queues.Admit(sequence, hit, state_.now));
  const int32_t num_tokens = MakeRoom(*sequence, wanted, /*may_preempt=*/false);
  QUIRE_CHECK(num_tokens > 0);
  AddChunk(sequence, num_tokens);
}

void StepPlanner::AddChunk(Sequence* sequence, int32_t num_tokens) {
  const int32_t remaining = sequence->progress().remaining();
  if (remaining > state_.config.limits.max_batch_tokens) {
    if (!first_long_chunk_) first_long_chunk_ = plan_.chunks.size();
    longest_allowed_ = remaining / 2;
  }
  plan_.chunks.push_back({.slot = sequence->slot()});
  Extend(&plan_.chunks.back(), num_tokens);
}

void StepPlanner::Extend(Chunk* chunk, int32_t num_tokens) {
  Sequence* sequence = state_.queues.SequenceIn(chunk->slot);
  state_.totals.recomputed_tokens += sequence->NumRecomputedBy(num_tokens);
  sequence->PlanTokens(num_tokens, chunk);
  state_.blocks.Grow(*sequence, &plan_.block_edits);
  budget_ -= num_tokens;
}

void StepPlanner::ExtendLongPrefill() {
  if (!first_long_chunk_) return;
  Chunk& chunk = plan_.chunks[*first_long_chunk_];
  const Sequence* sequence = state_.queues.SequenceIn(chunk.slot);
  Extend(&chunk, state_.blocks.Room(*sequence, budget_));
}

// Drafts may come to nothing, so they get only the budget and the blocks that
// known tokens have left.
void StepPlanner::PlanDrafts() {
  for (Chunk& chunk : plan_.chunks) {
    const int32_t allowed = std::min(state_.config.limits.max_drafts, budget_);
    if (allowed == 0) return;
    if (chunk.yield != Yield::kTokens) continue;
    Sequence* sequence = state_.queues.SequenceIn(chunk.slot);
    const int32_t wanted = std::min(allowed, sequence->NumUnplanned());
    sequence->PlanDrafts(state_.blocks.Room(*sequence, wanted), &chunk);
    state_.blocks.Grow(*sequence, &plan_.block_edits);
    budget_ -= chunk.num_drafts;
  }
}

}  // namespace quire::scheduler
