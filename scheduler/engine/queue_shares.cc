#include "scheduler/engine/queue_shares.h"

#include <algorithm>
#include <iterator>

namespace quire::scheduler {

std::optional<std::vector<RequestId>> QueueShares::FindRoom(
    const ClientId& client, int32_t num_sequences) {
  std::vector<RequestId> displaced;
  // A newcomer need not make up for an earlier overshoot that is within bounds.
  const int64_t overshoot = held_ + num_sequences - capacity_;
  int64_t lacking = std::max(std::min<int64_t>(num_sequences, overshoot),
                             overshoot - capacity_);
  if (lacking <= 0) return displaced;

  // Each victim changes who is furthest over, so displace them on trial.
  const Claim claim = ClaimOf(client, num_sequences);
  std::vector<Request*> victims;
  while (lacking > 0) {
    Request* const victim = NextVictim(claim);
    if (victim == nullptr) break;
    SetState(*victim, State::kDisplaced);
    victims.push_back(victim);
    lacking -= victim->num_sequences;
  }
  for (Request* victim : victims) SetState(*victim, State::kWaiting);

  if (lacking > 0) {
    if (MayOvershoot(claim, num_sequences)) return displaced;
    return std::nullopt;
  }
  // A large last victim may make earlier ones unnecessary.
  for (auto victim = victims.rbegin(); victim != victims.rend(); ++victim) {
    if (lacking + (*victim)->num_sequences <= 0) {
      lacking += (*victim)->num_sequences;
    } else {
      displaced.push_back((*victim)->id);
    }
  }
  return displaced;
}

void QueueShares::Add(RequestId id, const ClientId& client,
                      int32_t num_sequences) {
  const Request request = {id, client, next_arrival_++, num_sequences};
  Count(requests_.emplace(id, request).first->second, 1);
}

void QueueShares::Displace(RequestId id) {
  SetState(requests_.at(id), State::kDisplaced);
}

void QueueShares::Start(RequestId id) {
  const auto found = requests_.find(id);
  if (found != requests_.end() && found->second.state != State::kStarted) {
    SetState(found->second, State::kStarted);
  }
}

void QueueShares::EndSequence(RequestId id) {
  Request& request = requests_.at(id);
  Count(request, -1);
  if (--request.num_sequences > 0) {
    Count(request, 1);
  } else {
    requests_.erase(id);
  }
}

QueueShares::Claim QueueShares::ClaimOf(const ClientId& client,
                                        int32_t num_sequences) const {
  int64_t num_tenants = std::ssize(tenants_) + 1;
  int64_t num_connections = 1;
  int64_t tenant_held = 0;
  int64_t connection_held = 0;
  if (const auto tenant = tenants_.find(client.tenant);
      tenant != tenants_.end()) {
    const auto& connections = tenant->second.connections;
    --num_tenants;
    num_connections += std::ssize(connections);
    tenant_held = tenant->second.held;
    if (const auto connection = connections.find(client.connection);
        connection != connections.end()) {
      --num_connections;
      connection_held = connection->second.held;
    }
  }
  const int64_t tenant_share = capacity_ / num_tenants;
  return {.tenant = client.tenant,
          .tenant_held = tenant_held + num_sequences,
          .connection_held = connection_held + num_sequences,
          .tenant_share = tenant_share,
          // Connections also divide the room that their tenant has borrowed.
          .connection_share =
              std::max(tenant_share, std::min(tenant_held, capacity_)) /
              num_connections};
}

QueueShares::Request* QueueShares::NextVictim(const Claim& claim) const {
  const auto newest_of_largest_connection = [](const Tenant& tenant) {
    const ConnectionId largest = tenant.displaceable.rbegin()->second;
    return tenant.connections.at(largest).waiting.rbegin()->second;
  };
  if (displaceable_.empty()) return nullptr;
  const auto [held, largest] = *displaceable_.rbegin();
  if (held > std::max(claim.tenant_held, claim.tenant_share)) {
    return newest_of_largest_connection(tenants_.at(largest));
  }
  // A tenant within its share owes nothing for another's started requests.
  if (claim.tenant_held <= claim.tenant_share) return nullptr;
  const auto own = tenants_.find(claim.tenant);
  if (own == tenants_.end() || own->second.displaceable.empty()) return nullptr;
  if (own->second.displaceable.rbegin()->first >
      std::max(claim.connection_held, claim.connection_share)) {
    return newest_of_largest_connection(own->second);
  }
  return nullptr;
}

bool QueueShares::MayOvershoot(const Claim& claim,
                               int32_t num_sequences) const {
  const int64_t overshoot = held_ + num_sequences - capacity_;
  if (claim.tenant_held <= claim.tenant_share) return overshoot <= capacity_;
  // The lower bound keeps one tenant's connections from using what other
  // tenants would need.
  return claim.connection_held <= claim.connection_share &&
         overshoot <= capacity_ / 2;
}

void QueueShares::SetState(Request& request, State state) {
  Count(request, -1);
  request.state = state;
  Count(request, 1);
}

void QueueShares::Count(Request& request, int sign) {
  if (request.state == State::kDisplaced) return;
  const auto [tenant_id, connection_id] = request.client;
  Tenant& tenant = tenants_[tenant_id];
  Connection& connection = tenant.connections[connection_id];
  displaceable_.erase({tenant.held, tenant_id});
  tenant.displaceable.erase({connection.held, connection_id});

  const int64_t change = int64_t{sign} * request.num_sequences;
  held_ += change;
  tenant.held += change;
  connection.held += change;
  if (sign < 0) {
    connection.waiting.erase(request.arrival);
  } else if (request.state == State::kWaiting) {
    connection.waiting.emplace(request.arrival, &request);
  }

  if (!connection.waiting.empty()) {
    tenant.displaceable.emplace(connection.held, connection_id);
  }
  if (!tenant.displaceable.empty()) {
    displaceable_.emplace(tenant.held, tenant_id);
  }
  if (connection.held == 0) tenant.connections.erase(connection_id);
  if (tenant.held == 0) tenants_.erase(tenant_id);
}

}  // namespace quire::scheduler
