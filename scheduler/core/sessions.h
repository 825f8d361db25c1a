#ifndef QUIRE_SCHEDULER_CORE_SESSIONS_H_
#define QUIRE_SCHEDULER_CORE_SESSIONS_H_

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/step/ids.h"
#include "scheduler/core/block_pool.h"
#include "scheduler/core/config.h"
#include "scheduler/core/tenants.h"

namespace quire::scheduler {

// The blocks that clients keep from eviction, each set under a name of its
// tenant's. At the limit on sessions or on pins, the tenant that has the most
// gives way. Times are in seconds, and never go back. Not thread-safe.
class Sessions {
 public:
  // A request's hold on its session. Once that has been released, the ticket
  // does nothing, even if the name is in use again.
  struct Ticket {
    TenantIndex tenant = 0;
    std::string_view id;
    uint64_t serial = 0;
  };

  // `pool` must outlive it.
  Sessions(const SchedulerConfig& config, BlockPool* pool);

  // A session does not expire from Enter to Leave. `id` must last that long.
  // Past `max_sessions`, a least recently used session is released.
  Ticket Enter(TenantIndex tenant, std::string_view id, double now);
  void Leave(const Ticket& ticket, double now);

  // Replaces a session's pins with as many of `blocks`, from the first, as its
  // tenant's share of the quota has room for. The tenant's other sessions lose
  // nothing by it, unless pins pass `max_repeated_pins`.
  void Pin(const Ticket& ticket, std::span<const BlockId> blocks);

  // Returns whether there was such a session.
  bool Release(TenantIndex tenant, std::string_view id);

  void Expire(double now);
  std::optional<double> NextExpiry() const;

  // These drop pins but keep the sessions. UnpinOldest takes from the tenant
  // that has the most, and its least recently used session. It stops once one
  // block becomes available, and says if one did.
  bool UnpinOldest();
  void UnpinAll();

  std::vector<BlockId> AllPins() const;
  int32_t size() const { return static_cast<int32_t>(by_expiry_.size()); }
  int32_t size(TenantIndex tenant) const { return num_sessions_.of(tenant); }

 private:
  struct Session {
    TenantIndex tenant = 0;
    std::string id;
    uint64_t serial = 0;
    uint64_t last_use = 0;  // A serial too.
    double expiry = 0;
    int32_t num_requests = 0;
    std::vector<BlockId> blocks;
    int32_t num_listed = 0;  // The room in `blocks`.
  };
  using Position = std::list<Session>::iterator;

  struct TenantSessions {
    std::unordered_map<std::string_view, Position> by_id;
    // By last use: all of them, and those that have pins.
    std::map<uint64_t, Position> by_use;
    std::map<uint64_t, Position> with_pins;
  };

  // A count for each tenant.
  class Counts {
   public:
    void Add(TenantIndex tenant, int32_t change);
    int32_t of(TenantIndex tenant) const;
    // Some count must be positive.
    TenantIndex largest() const { return ranking_.rbegin()->second; }

   private:
    std::vector<int32_t> counts_;
    std::set<std::pair<int32_t, TenantIndex>> ranking_;
  };

  std::optional<Position> Find(TenantIndex tenant, std::string_view id) const;
  std::optional<Position> Find(const Ticket& ticket) const;
  void Renew(Position session, double now);
  // Returns whether `tenant` may pin one more block, after taking a pin from a
  // tenant that has more if need be.
  bool MakeRoomForPin(TenantIndex tenant);
  Session& OldestWithPins(TenantIndex tenant);
  void UnpinLast(Session* session);
  // Fits the session's list to its pins, and counts it anew.
  void CountList(Session* session);
  void Unpin(Session* session);
  void Erase(Position session);

  BlockPool& pool_;
  const int32_t quota_;  // In blocks.
  const int32_t max_sessions_;
  const int64_t max_listed_;
  const double ttl_;
  uint64_t next_serial_ = 0;
  std::list<Session> by_expiry_;
  std::deque<TenantSessions> tenants_;
  Counts num_sessions_;
  Counts num_with_pins_;  // In blocks.
  Counts num_listed_;
  int64_t all_listed_ = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SESSIONS_H_
