#ifndef QUIRE_SCHEDULER_CORE_SHARE_TREE_H_
#define QUIRE_SCHEDULER_CORE_SHARE_TREE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "common/client_id.h"
#include "scheduler/core/policy.h"
#include "scheduler/core/sequence.h"
#include "scheduler/core/share.h"

namespace quire::scheduler {

// The order of admission: the waiting tenant with the fewest slots, within it
// the connection with the fewest, and within that the request. Equals take
// turns. Every change takes logarithmic time. Not thread-safe.
class ShareTree {
 public:
  // `policy` must outlive it.
  ShareTree(int32_t num_slots, const Policy* policy);

  // A request is in the tree from before its first sequence waits until after
  // its last has left.
  void AddRequest(RequestState* request);
  void RemoveRequest(RequestState* request);
  void SetPaused(RequestState* request, bool paused);

  void AddWaiting(Sequence* sequence);
  void RemoveWaiting(Sequence* sequence);
  // Counts a waiting sequence as running, and ends its owners' turns.
  void NoteAdmission(Sequence* sequence, double now);
  void NoteFreedSlot(Sequence* sequence);
  // Gives a sequence's owners back the turn that they spent on it.
  void RestoreTurn(Sequence* sequence);

  // Returns about `limit` waiting sequences of `scope` at most, each of another
  // request. The first is the next to admit. The rest alternate between shares,
  // so that a long queue hides nobody else's.
  static std::vector<Sequence*> Candidates(const Share& scope, size_t limit);

  const Share& root() const { return root_; }
  size_t num_connections() const { return connections_.size(); }
  // Returns a higher number at each call, and never 0.
  uint64_t NewSerial() { return ++last_serial_; }

 private:
  void Attach(Share* share, Share::Level level, Share* parent, double now);
  // Brings the ranks of `share` and its ancestors up to date.
  void Rerank(Share* share) const;

  const Policy& policy_;
  const int32_t request_slot_unit_;
  Share root_;
  std::map<TenantId, Share> tenants_;
  std::map<ClientId, Share> connections_;
  uint64_t last_serial_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SHARE_TREE_H_
