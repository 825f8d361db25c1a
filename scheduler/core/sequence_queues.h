#ifndef QUIRE_SCHEDULER_CORE_SEQUENCE_QUEUES_H_
#define QUIRE_SCHEDULER_CORE_SEQUENCE_QUEUES_H_

#include <cstdint>
#include <memory>
#include <set>
#include <vector>

#include "common/step/plan.h"
#include "scheduler/core/block_tables.h"
#include "scheduler/core/policy.h"
#include "scheduler/core/sequence.h"

namespace quire::scheduler {

// The waiting queue, and the running sequences with their slots. An unfinished
// sequence is in exactly one of the two, and has blocks only while it runs. Not
// thread-safe.
class SequenceQueues {
 public:
  // Crash suspects come first, and the rest in the policy's order.
  struct AdmissionOrder {
    const Policy* policy;
    bool operator()(const Sequence* a, const Sequence* b) const {
      if (a->suspect() != b->suspect()) return a->suspect();
      return policy->AdmitsBefore(*a, *b);
    }
  };
  using Queue = std::set<Sequence*, AdmissionOrder>;

  // `blocks` and `tenants` must outlive it.
  SequenceQueues(int32_t num_slots, std::unique_ptr<Policy> policy,
                 BlockTables* blocks, Tenants* tenants);

  void Enqueue(Sequence* sequence);
  // Moves a waiting sequence to the end of `running()`. A slot must be free.
  SlotStart Admit(Sequence* sequence, const CacheHit& hit, double now);
  // These send running sequences back to wait.
  void Requeue(Sequence* sequence);
  void RequeueLast();
  void RequeueAll();
  void Remove(Sequence* sequence);

  // Puts `running()` in the policy's order.
  void SortRunning();

  const Queue& waiting() const { return waiting_; }
  const std::vector<Sequence*>& running() const { return running_; }
  int32_t num_free_slots() const {
    return static_cast<int32_t>(free_slots_.size());
  }
  // Counts the requests that have a running choice.
  int32_t num_running_requests() const { return num_running_requests_; }
  int64_t num_admissions() const { return num_admissions_; }

  // Incremented when a sequence leaves the slot.
  uint32_t generation(SlotId slot) const { return slots_[slot].generation; }
  Sequence* SequenceIn(SlotId slot) const { return slots_[slot].sequence; }
  // Returns null if that generation has left the slot.
  Sequence* SequenceIn(SlotId slot, uint32_t generation) const {
    return slots_[slot].generation == generation ? SequenceIn(slot) : nullptr;
  }

 private:
  struct Slot {
    Sequence* sequence = nullptr;
    uint32_t generation = 0;
  };

  void FreeSlot(Sequence* sequence);

  const std::unique_ptr<Policy> policy_;
  BlockTables& blocks_;
  Tenants& tenants_;
  Queue waiting_;
  std::vector<Sequence*> running_;
  std::vector<Slot> slots_;
  std::vector<SlotId> free_slots_;
  int32_t num_running_requests_ = 0;
  int64_t num_admissions_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SEQUENCE_QUEUES_H_
