#ifndef QUIRE_SCHEDULER_CORE_SESSIONS_H_
#define QUIRE_SCHEDULER_CORE_SESSIONS_H_

#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/step/ids.h"
#include "scheduler/core/block_pool.h"
#include "scheduler/core/config.h"

namespace quire::scheduler {

// The blocks that clients keep from eviction, each set under a name. Times are
// in seconds, and never go back. Not thread-safe.
class Sessions {
 public:
  // A request's hold on its session. Once that has been released, the ticket
  // does nothing, even if the name is in use again.
  struct Ticket {
    std::string_view id;
    uint64_t serial = 0;
  };

  // `pool` must outlive it.
  Sessions(const SchedulerConfig& config, BlockPool* pool);

  // A session does not expire from Enter to Leave. `id` must last that long.
  // Past `max_sessions`, the least recently used session is released.
  Ticket Enter(std::string_view id, double now);
  void Leave(const Ticket& ticket, double now);

  // Replaces a session's pins with as many of `blocks`, from the first, as the
  // quota has room for. Other sessions lose nothing by it.
  void Pin(const Ticket& ticket, std::span<const BlockId> blocks);

  // Returns whether there was such a session.
  bool Release(std::string_view id);

  void Expire(double now);
  std::optional<double> NextExpiry() const;

  // These drop pins but keep the sessions. UnpinOldest starts with the least
  // recently used, stops once a block becomes available, and says if one did.
  bool UnpinOldest();
  void UnpinAll();

  std::vector<BlockId> AllPins() const;
  int32_t size() const { return static_cast<int32_t>(by_id_.size()); }

 private:
  struct Session {
    std::string id;
    uint64_t serial = 0;
    double expiry = 0;
    int32_t num_requests = 0;
    std::vector<BlockId> blocks;
  };
  using Position = std::list<Session>::iterator;

  std::optional<Position> Find(const Ticket& ticket) const;
  void Renew(Position session, double now);
  void Unpin(Session* session);
  void Erase(Position session);

  BlockPool& pool_;
  const int32_t quota_;  // In blocks.
  const int32_t max_sessions_;
  const double ttl_;
  uint64_t next_serial_ = 0;
  std::list<Session> by_expiry_;
  std::unordered_map<std::string_view, Position> by_id_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_SESSIONS_H_
