#ifndef QUIRE_SCHEDULER_API_NET_GATE_H_
#define QUIRE_SCHEDULER_API_NET_GATE_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "absl/status/status.h"
#include "common/client_id.h"
#include "common/mutex.h"
#include "scheduler/api/memory_budget.h"

namespace quire::scheduler::net {

// How long a transport lets a new connection go without a request.
inline constexpr std::chrono::seconds kStrangerTimeout{30};

struct GateLimits {
  using Duration = std::chrono::milliseconds;

  size_t max_connections = 16384;    // Admitted ones.
  std::optional<size_t> open_files;  // By default, the process's limit.
  // The longest that a stranger is safe from newcomers, who wait meanwhile.
  Duration stranger_grace = std::chrono::seconds(1);
  // The same for one that has sent nothing. A client speaks first, so it needs
  // no round trip, and a flood of silent sockets delays a key by only this.
  Duration silent_grace = std::chrono::milliseconds(40);
  // A connection that has been idle for less is probably about to be used.
  Duration idle_grace = std::chrono::seconds(1);
  // After this, an idle connection gives way even to a tenant that has more.
  Duration long_idle = std::chrono::seconds(60);
};

// Decides which client connections stay open, on all ports together, within
// --max-connections, the limit on descriptors and a part of the memory budget.
// Thread-safe.
//
// A connection is a stranger until it shows a key, and is then admitted. Some
// room is always left for strangers, and a newcomer evicts the oldest of them,
// so a probe or a key always gets a hearing. Only a key can evict a connection
// that is admitted: an idle one, or else one of the tenant with the most.
class Gate {
 public:
  class Place;

  struct Counts {
    int64_t open = 0;
    int64_t evicted = 0;
    int64_t refused = 0;
  };

  // `budget` must outlive the gate, and the gate its places.
  explicit Gate(MemoryBudget& budget, GateLimits limits = {});

  // Whether to accept a connection that costs `bytes` now. If not, it is only
  // a moment until there is room.
  bool HasRoom(size_t bytes);
  // The place of a connection that has just been accepted.
  std::unique_ptr<Place> Enter(const std::string& protocol, size_t bytes);
  // Frees a descriptor, for when something else has used them up.
  void EvictStranger();

  Counts counts(const std::string& protocol) const;

 private:
  using Clock = std::chrono::steady_clock;
  using Queue = std::list<Place*>;  // Oldest first.

  struct Usage {
    size_t connections = 0;
    size_t bytes = 0;
  };

  struct Tenant {
    Usage usage;
    Queue idle;
    Queue busy;
  };

  // The limits that hold now.
  struct Room {
    size_t open = 0;           // Strangers and admitted connections together.
    size_t min_strangers = 0;  // However many are admitted.
    size_t closing = 0;        // Evicted, and still holding a descriptor.
    size_t min_stranger_bytes = 0;
    Usage admitted;
  };

  void UpdateRoom() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Strangers also have the memory that admitted connections leave free, or a
  // burst of TLS handshakes would evict its own first ones from an idle server.
  size_t MaxStrangerBytes() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  size_t num_strangers() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return silent_.size() + speaking_.size();
  }
  // The oldest of the more numerous kind, so that a flood of silent sockets
  // cuts no handshake short, however slow. There must be a stranger.
  Place& NextStranger() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool StrangersFit(Usage more) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The larger of the fractions of connections and of memory that `usage` is.
  double Share(Usage usage) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Who gives way to `bytes` for a new connection of `tenant`. May be null.
  Place* FindVictim(TenantId tenant, size_t bytes) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The tenant with the largest share. There must be one.
  const Tenant& Heaviest() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static Place& LeastMissed(const Tenant& tenant);

  absl::Status Admit(Place& place, TenantId tenant);
  void SetSpeaking(Place& place);
  void SetBusy(Place& place, bool busy);
  void SetBytes(Place& place, size_t bytes);
  void OnEvicted(Place& place, std::function<void()> evict);
  void Leave(Place& place);

  // A place that is not evicted is in one queue, and counts in its usage.
  void Link(Place& place) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Unlink(Place& place) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Evict(Place& place) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MemoryBudget& budget_;
  MemoryBudget::Account account_;
  const GateLimits limits_;

  mutable Mutex mutex_;
  Room room_ ABSL_GUARDED_BY(mutex_);
  // Strangers that have sent nothing yet, and the others.
  Queue silent_ ABSL_GUARDED_BY(mutex_);
  Queue speaking_ ABSL_GUARDED_BY(mutex_);
  size_t stranger_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  // Only tenants that have a connection.
  std::unordered_map<TenantId, Tenant> tenants_ ABSL_GUARDED_BY(mutex_);
  Usage admitted_ ABSL_GUARDED_BY(mutex_);
  size_t closing_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<std::string, Counts> counts_ ABSL_GUARDED_BY(mutex_);
};

// One connection's place, until it is destroyed. Socket describes the methods.
class Gate::Place {
 public:
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() { gate_.Leave(*this); }

  absl::Status Admit(TenantId tenant) { return gate_.Admit(*this, tenant); }
  // Call this when the peer's first byte has come. Idempotent.
  void SetSpeaking() { gate_.SetSpeaking(*this); }
  void SetBusy(bool busy) { gate_.SetBusy(*this, busy); }
  void SetBytes(size_t bytes) { gate_.SetBytes(*this, bytes); }
  // `evict` is called on any thread, under the gate's lock: at once, if the
  // place is already lost. It must see to it that the place is destroyed soon.
  void OnEvicted(std::function<void()> evict) {
    gate_.OnEvicted(*this, std::move(evict));
  }

 private:
  friend class Gate;

  Place(Gate& gate, Counts& counts, size_t bytes)
      : gate_(gate), counts_(counts), bytes_(bytes) {}

  Gate& gate_;
  // The gate's mutex guards the rest.
  Counts& counts_;
  size_t bytes_;
  std::optional<TenantId> tenant_;  // None for a stranger.
  bool speaking_ = false;
  bool busy_ = false;
  bool evicted_ = false;
  Queue::iterator position_;
  Clock::time_point queued_at_;
  std::function<void()> evict_;
};

}  // namespace quire::scheduler::net

#endif  // QUIRE_SCHEDULER_API_NET_GATE_H_
