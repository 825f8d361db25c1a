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

// Who waits, and who runs in which slot. An unfinished sequence does exactly
// one of the two, and has blocks only while it runs. Not thread-safe.
class SequenceQueues {
 public:
  // Suspects, then the policy's order.
  struct AdmissionOrder {
    const Policy* policy;
    bool operator()(const Sequence* a, const Sequence* b) const {
      if (a->suspect() != b->suspect()) return a->suspect();
      return policy->AdmitsBefore(*a, *b);
    }
  };
  using Queue = std::set<Sequence*, AdmissionOrder>;

  // `blocks` must outlive it.
  SequenceQueues(int32_t num_slots, std::unique_ptr<Policy> policy,
                 BlockTables* blocks);

  void Enqueue(Sequence* sequence);
  // Has a waiting sequence run, last in the order. A slot must be free.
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
  // Those with a choice that runs.
  int32_t num_running_requests() const { return num_running_requests_; }
  int64_t num_admissions() const { return num_admissions_; }

  // It rises as a tenant leaves.
  uint32_t generation(SlotId slot) const { return slots_[slot].generation; }
  // Null if that generation has left.
  Sequence* SequenceIn(SlotId slot, uint32_t generation) const {
    const Seat& seat = slots_[slot];
    return seat.generation == generation ? seat.sequence : nullptr;
  }

 private:
  struct Seat {
    Sequence* sequence = nullptr;
    uint32_t generation = 0;
  };

  void FreeSlot(Sequence* sequence);

  const std::unique_ptr<Policy> policy_;
  BlockTables& blocks_;
  Queue waiting_;
  std::vector<Sequence*> running_;
  std::vector<Seat> slots_;  // By slot.
  std::vector<SlotId> free_slots_;
  int32_t num_running_requests_ = 0;
  int64_t num_admissions_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SEQUENCE_QUEUES_H_
