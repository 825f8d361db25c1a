#ifndef QUIRE_SCHEDULER_CORE_SEQUENCE_QUEUES_H_
#define QUIRE_SCHEDULER_CORE_SEQUENCE_QUEUES_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "common/step/plan.h"
#include "scheduler/core/block_tables.h"
#include "scheduler/core/policy.h"
#include "scheduler/core/sequence.h"
#include "scheduler/core/share_tree.h"
#include "scheduler/core/tenants.h"

namespace quire::scheduler {

// The waiting sequences, and the running ones with their slots. An unfinished
// sequence is one or the other, and has blocks only while it runs. Not
// thread-safe.
class SequenceQueues {
 public:
  // `blocks` and `tenants` must outlive it.
  SequenceQueues(int32_t num_slots, std::unique_ptr<Policy> policy,
                 BlockTables* blocks, Tenants* tenants);

  // The sequence's request must be in `shares()`.
  void Enqueue(Sequence* sequence);
  // Moves a waiting sequence to the end of `running()`. A slot must be free.
  SlotStart Admit(Sequence* sequence, const CacheHit& hit, double now);
  // These send running sequences back to wait. Preempt is for one whose slot or
  // blocks another needs.
  void Requeue(Sequence* sequence);
  void RequeueAll();
  void Preempt(Sequence* sequence);
  // Preempts the last paused sequence, and returns whether there was one.
  bool PreemptPaused();
  void Remove(Sequence* sequence);
  void SetPaused(RequestState* request, bool paused);

  // Puts `running()` in the policy's order, but for sequences that other
  // clients have made overdue, which go first.
  void SortRunning();

  ShareTree& shares() { return shares_; }
  const std::vector<Sequence*>& running() const { return running_; }
  int32_t num_waiting() const { return num_waiting_; }
  int32_t num_free_slots() const {
    return static_cast<int32_t>(free_slots_.size());
  }
  // Counts the slots of paused requests.
  int32_t num_paused() const { return num_paused_; }
  // Counts the requests that have a running choice.
  int32_t num_running_requests() const { return num_running_requests_; }
  int64_t num_admissions() const { return num_admissions_; }
  int64_t num_preemptions() const { return num_preemptions_; }
  // The step being planned. It counts from 0, over all epochs.
  int64_t step() const { return step_; }
  void NextStep() { ++step_; }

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
  void CountWaiting(const Sequence& sequence, int32_t change);
  void CountRunning(const Sequence& sequence, int32_t change);
  void SortByPolicy();
  void SortWithinTenants();

  const std::unique_ptr<Policy> policy_;
  BlockTables& blocks_;
  Tenants& tenants_;
  ShareTree shares_;
  std::vector<Sequence*> running_;
  std::vector<Slot> slots_;
  std::vector<SlotId> free_slots_;
  int32_t num_waiting_ = 0;
  int32_t num_paused_ = 0;
  int32_t num_running_requests_ = 0;
  int64_t num_admissions_ = 0;
  int64_t num_preemptions_ = 0;
  int64_t step_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SEQUENCE_QUEUES_H_
