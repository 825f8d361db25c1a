#include "scheduler/core/roster.h"

#include <algorithm>
#include <utility>

namespace quire::scheduler {

Roster::Roster(int32_t num_slots, std::unique_ptr<Policy> policy,
               BlockTables* blocks)
    : policy_(std::move(policy)),
      blocks_(*blocks),
      waiting_(AdmissionOrder{policy_.get()}),
      seats_(num_slots) {
  for (SlotId slot = num_slots - 1; slot >= 0; --slot) {
    free_slots_.push_back(slot);
  }
}

void Roster::Enqueue(Sequence* sequence) {
  waiting_.insert(waiting_.end(), sequence);
}

SlotStart Roster::Admit(Sequence* sequence, const CacheHit& hit, double now) {
  waiting_.erase(sequence);
  running_.push_back(sequence);
  ++num_admissions_;
  const SlotId slot = free_slots_.back();
  free_slots_.pop_back();
  seats_[slot].sequence = sequence;
  num_running_requests_ += !sequence->request_runs();
  SlotStart start = sequence->Seat(slot, hit.num_tokens, now);
  start.generation = generation(slot);
  blocks_.Start(*sequence, hit);
  return start;
}

void Roster::Requeue(Sequence* sequence) {
  Remove(sequence);
  waiting_.insert(sequence);
}

void Roster::RequeueLast() {
  Sequence* sequence = running_.back();
  running_.pop_back();
  Vacate(sequence);
  waiting_.insert(sequence);
}

void Roster::RequeueAll() {
  while (!running_.empty()) RequeueLast();
}

void Roster::Remove(Sequence* sequence) {
  if (sequence->seated()) {
    running_.erase(std::find(running_.begin(), running_.end(), sequence));
    Vacate(sequence);
  } else {
    waiting_.erase(sequence);
  }
}

void Roster::SortRunning() {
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

void Roster::Vacate(Sequence* sequence) {
  const SlotId slot = sequence->slot();
  blocks_.Settle(*sequence);
  blocks_.Release(*sequence);
  seats_[slot].sequence = nullptr;
  ++seats_[slot].generation;
  free_slots_.push_back(slot);
  sequence->Unseat();
  num_running_requests_ -= !sequence->request_runs();
}

}  // namespace quire::scheduler
