#include "scheduler/core/sequence_queues.h"

#include <algorithm>
#include <map>
#include <utility>

namespace quire::scheduler {

SequenceQueues::SequenceQueues(int32_t num_slots,
                               std::unique_ptr<Policy> policy,
                               BlockTables* blocks, Tenants* tenants)
    : policy_(std::move(policy)),
      blocks_(*blocks),
      tenants_(*tenants),
      shares_(num_slots, policy_.get()),
      slots_(num_slots) {
  for (SlotId slot = num_slots - 1; slot >= 0; --slot) {
    free_slots_.push_back(slot);
  }
}

void SequenceQueues::Enqueue(Sequence* sequence) {
  shares_.AddWaiting(sequence);
  CountWaiting(*sequence, 1);
}

SlotStart SequenceQueues::Admit(Sequence* sequence, const CacheHit& hit,
                                double now) {
  num_running_requests_ += sequence->share().slots == 0;
  shares_.NoteAdmission(sequence, now);
  CountWaiting(*sequence, -1);
  CountRunning(*sequence, 1);
  running_.push_back(sequence);
  sequence->standing().NoteAdmission(num_admissions_++, step_);
  const SlotId slot = free_slots_.back();
  free_slots_.pop_back();
  slots_[slot].sequence = sequence;
  SlotStart start = sequence->AssignSlot(slot, hit.num_tokens, now);
  start.generation = generation(slot);
  blocks_.Start(*sequence, hit);
  return start;
}

void SequenceQueues::Requeue(Sequence* sequence) {
  FreeSlot(sequence);
  shares_.RestoreTurn(sequence);
  Enqueue(sequence);
}

void SequenceQueues::RequeueAll() {
  while (!running_.empty()) Requeue(running_.back());
}

void SequenceQueues::Preempt(Sequence* sequence) {
  ++num_preemptions_;
  ++tenants_[sequence->tenant()].preemptions;
  // The time for which a reader stays away is its own loss.
  if (!sequence->paused()) sequence->standing().NotePreemption(step_);
  Requeue(sequence);
}

bool SequenceQueues::PreemptPaused() {
  if (num_paused_ == 0) return false;
  Preempt(*std::find_if(running_.rbegin(), running_.rend(),
                        [](const Sequence* s) { return s->paused(); }));
  return true;
}

void SequenceQueues::Remove(Sequence* sequence) {
  if (sequence->running()) {
    FreeSlot(sequence);
  } else {
    shares_.RemoveWaiting(sequence);
    CountWaiting(*sequence, -1);
  }
}

void SequenceQueues::SetPaused(RequestState* request, bool paused) {
  if (paused == request->share.paused) return;
  num_paused_ += paused ? request->share.slots : -request->share.slots;
  shares_.SetPaused(request, paused);
}

void SequenceQueues::SortRunning() {
  if (policy_->HeedsPriority() && shares_.root().num_children > 1) {
    SortWithinTenants();
  } else {
    SortByPolicy();
  }
  const auto overdue = [](const Sequence* s) {
    return s->standing().overdue();
  };
  if (shares_.num_connections() > 1 && std::ranges::any_of(running_, overdue)) {
    std::stable_partition(running_.begin(), running_.end(), overdue);
  }
}

void SequenceQueues::SortByPolicy() {
  const auto runs_before = [this](const Sequence* a, const Sequence* b) {
    return policy_->RunsBefore(*a, *b);
  };
  // From step to step, few are out of place.
  for (auto end = running_.end(), next = running_.begin();
       (next = std::is_sorted_until(next, end, runs_before)) != end;) {
    std::rotate(std::upper_bound(running_.begin(), next, *next, runs_before),
                next, next + 1);
  }
}

// A priority must not count against another tenant. So arrival decides which
// places a tenant has, and the policy only who takes which of them.
void SequenceQueues::SortWithinTenants() {
  std::ranges::sort(running_, {}, &Sequence::arrival);
  std::map<TenantIndex, std::vector<Sequence*>> by_tenant;
  for (Sequence* sequence : running_) {
    by_tenant[sequence->tenant()].push_back(sequence);
  }
  for (auto& [tenant, last_to_first] : by_tenant) {
    std::ranges::sort(last_to_first,
                      [this](const Sequence* a, const Sequence* b) {
                        return policy_->RunsBefore(*b, *a);
                      });
  }
  for (Sequence*& place : running_) {
    std::vector<Sequence*>& last_to_first = by_tenant[place->tenant()];
    place = last_to_first.back();
    last_to_first.pop_back();
  }
}

void SequenceQueues::FreeSlot(Sequence* sequence) {
  // From the end, where victims are.
  running_.erase(
      std::find(running_.rbegin(), running_.rend(), sequence).base() - 1);
  const SlotId slot = sequence->slot();
  blocks_.ShareAndTrim(*sequence);
  blocks_.Release(*sequence);
  slots_[slot].sequence = nullptr;
  ++slots_[slot].generation;
  free_slots_.push_back(slot);
  sequence->ReleaseSlot();
  shares_.NoteFreedSlot(sequence);
  CountRunning(*sequence, -1);
  num_running_requests_ -= sequence->share().slots == 0;
}

void SequenceQueues::CountWaiting(const Sequence& sequence, int32_t change) {
  num_waiting_ += change;
  tenants_[sequence.tenant()].waiting_sequences += change;
}

void SequenceQueues::CountRunning(const Sequence& sequence, int32_t change) {
  if (sequence.paused()) num_paused_ += change;
  tenants_[sequence.tenant()].running_sequences += change;
}

}  // namespace quire::scheduler
