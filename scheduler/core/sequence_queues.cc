#include "scheduler/core/sequence_queues.h"

#include <algorithm>
#include <utility>

namespace quire::scheduler {

SequenceQueues::SequenceQueues(int32_t num_slots,
                               std::unique_ptr<Policy> policy,
                               BlockTables* blocks, Tenants* tenants)
    : policy_(std::move(policy)),
      blocks_(*blocks),
      tenants_(*tenants),
      waiting_(AdmissionOrder{policy_.get()}),
      slots_(num_slots) {
  for (SlotId slot = num_slots - 1; slot >= 0; --slot) {
    free_slots_.push_back(slot);
  }
}

void SequenceQueues::Enqueue(Sequence* sequence) {
  waiting_.insert(waiting_.end(), sequence);
  ++tenants_[sequence->tenant()].waiting_sequences;
}

SlotStart SequenceQueues::Admit(Sequence* sequence, const CacheHit& hit,
                                double now) {
  waiting_.erase(sequence);
  running_.push_back(sequence);
  ++num_admissions_;
  --tenants_[sequence->tenant()].waiting_sequences;
  ++tenants_[sequence->tenant()].running_sequences;
  const SlotId slot = free_slots_.back();
  free_slots_.pop_back();
  slots_[slot].sequence = sequence;
  num_running_requests_ += !sequence->request_runs();
  SlotStart start = sequence->AssignSlot(slot, hit.num_tokens, now);
  start.generation = generation(slot);
  blocks_.Start(*sequence, hit);
  return start;
}

void SequenceQueues::Requeue(Sequence* sequence) {
  Remove(sequence);
  Enqueue(sequence);
}

void SequenceQueues::RequeueLast() {
  Sequence* sequence = running_.back();
  running_.pop_back();
  FreeSlot(sequence);
  Enqueue(sequence);
}

void SequenceQueues::RequeueAll() {
  while (!running_.empty()) RequeueLast();
}

void SequenceQueues::Remove(Sequence* sequence) {
  if (sequence->running()) {
    running_.erase(std::find(running_.begin(), running_.end(), sequence));
    FreeSlot(sequence);
  } else {
    waiting_.erase(sequence);
    --tenants_[sequence->tenant()].waiting_sequences;
  }
}

void SequenceQueues::SortRunning() {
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

void SequenceQueues::FreeSlot(Sequence* sequence) {
  const SlotId slot = sequence->slot();
  blocks_.ShareAndTrim(*sequence);
  blocks_.Release(*sequence);
  slots_[slot].sequence = nullptr;
  ++slots_[slot].generation;
  free_slots_.push_back(slot);
  sequence->ReleaseSlot();
  --tenants_[sequence->tenant()].running_sequences;
  num_running_requests_ -= !sequence->request_runs();
}

}  // namespace quire::scheduler
