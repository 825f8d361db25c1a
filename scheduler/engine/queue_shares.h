#ifndef QUIRE_SCHEDULER_ENGINE_QUEUE_SHARES_H_
#define QUIRE_SCHEDULER_ENGINE_QUEUE_SHARES_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/client_id.h"
#include "scheduler/core/request.h"

namespace quire::scheduler {

// Decides whose unfinished sequences the queue holds. Anyone may use free room.
// Once it is full, it is divided equally among tenants, and a tenant's part
// among its connections: a newcomer displaces the newest requests of whoever is
// furthest over their share, for as long as that one holds more than the
// newcomer would.
//
// A request that has started is never displaced. If such requests leave no
// room, a newcomer within its share overshoots the capacity instead: up to
// twice the capacity if its tenant is within its share, and otherwise by half.
//
// A call takes logarithmic time for each request that it touches. Not
// thread-safe.
class QueueShares {
 public:
  explicit QueueShares(int64_t capacity) : capacity_(capacity) {}

  // Returns the requests to displace so that `client` can add `num_sequences`,
  // or nothing if it cannot. Leaves everything as it was.
  std::optional<std::vector<RequestId>> FindRoom(const ClientId& client,
                                                 int32_t num_sequences);

  void Add(RequestId id, const ClientId& client, int32_t num_sequences);
  // The request holds no room from now on, though its sequences have yet to
  // end.
  void Displace(RequestId id);
  // Undoes Displace, if need be. Ignores a request that has ended.
  void Start(RequestId id);
  void EndSequence(RequestId id);

  int64_t held() const { return held_; }

 private:
  enum class State { kWaiting, kStarted, kDisplaced };

  struct Request {
    RequestId id;
    ClientId client;
    uint64_t arrival;
    int32_t num_sequences;
    State state = State::kWaiting;
  };

  struct Connection {
    int64_t held = 0;
    std::map<uint64_t, Request*> waiting;  // By arrival.
  };

  struct Tenant {
    int64_t held = 0;
    std::unordered_map<ConnectionId, Connection> connections;
    // Those with a waiting request, by what they hold.
    std::set<std::pair<int64_t, ConnectionId>> displaceable;
  };

  // What a client would hold with a new request, and its equal shares.
  struct Claim {
    TenantId tenant;
    int64_t tenant_held;
    int64_t connection_held;
    int64_t tenant_share;
    int64_t connection_share;
  };

  Claim ClaimOf(const ClientId& client, int32_t num_sequences) const;
  Request* NextVictim(const Claim& claim) const;
  bool MayOvershoot(const Claim& claim, int32_t num_sequences) const;

  void SetState(Request& request, State state);
  // Adds `request` to the counts and orders if `sign` is 1, and takes it out if
  // it is -1.
  void Count(Request& request, int sign);

  const int64_t capacity_;
  int64_t held_ = 0;
  uint64_t next_arrival_ = 0;
  std::unordered_map<RequestId, Request> requests_;
  // A tenant or connection that holds nothing has no entry.
  std::unordered_map<TenantId, Tenant> tenants_;
  std::set<std::pair<int64_t, TenantId>> displaceable_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_QUEUE_SHARES_H_
