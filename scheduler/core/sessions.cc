#include "scheduler/core/sessions.h"

#include <iterator>

namespace quire::scheduler {

void Sessions::Counts::Add(TenantIndex tenant, int32_t change) {
  if (tenant >= std::ssize(counts_)) counts_.resize(tenant + 1);
  auto entry = ranking_.extract({counts_[tenant], tenant});
  counts_[tenant] += change;
  if (entry.empty()) {
    ranking_.emplace(counts_[tenant], tenant);
  } else {
    entry.value().first = counts_[tenant];
    ranking_.insert(std::move(entry));
  }
}

int32_t Sessions::Counts::of(TenantIndex tenant) const {
  return tenant < std::ssize(counts_) ? counts_[tenant] : 0;
}

Sessions::Sessions(const SchedulerConfig& config, BlockPool* pool)
    : pool_(*pool),
      quota_(static_cast<int32_t>(config.session_quota *
                                  config.limits.num_blocks)),
      max_sessions_(config.max_sessions),
      max_listed_(int64_t{quota_} + config.max_repeated_pins),
      ttl_(config.session_ttl_seconds) {}

Sessions::Ticket Sessions::Enter(TenantIndex tenant, std::string_view id,
                                 double now) {
  std::optional<Position> session = Find(tenant, id);
  if (!session) {
    if (size() == max_sessions_) {
      TenantIndex loser = num_sessions_.largest();
      if (size(tenant) > 0 && size(tenant) + 1 >= size(loser)) loser = tenant;
      Erase(tenants_[loser].by_use.begin()->second);
    }
    if (tenant >= std::ssize(tenants_)) tenants_.resize(tenant + 1);
    const uint64_t serial = next_serial_++;
    session = by_expiry_.insert(by_expiry_.end(), {.tenant = tenant,
                                                   .id = std::string(id),
                                                   .serial = serial,
                                                   .last_use = serial});
    tenants_[tenant].by_id.emplace((*session)->id, *session);
    num_sessions_.Add(tenant, 1);
  }
  ++(*session)->num_requests;
  Renew(*session, now);
  return {tenant, id, (*session)->serial};
}

void Sessions::Leave(const Ticket& ticket, double now) {
  if (const std::optional<Position> session = Find(ticket)) {
    --(*session)->num_requests;
    Renew(*session, now);
  }
}

void Sessions::Pin(const Ticket& ticket, std::span<const BlockId> blocks) {
  const std::optional<Position> found = Find(ticket);
  if (!found) return;
  Session& session = **found;
  Unpin(&session);
  for (const BlockId block : blocks) {
    if (!pool_.has_pins(block)) {
      if (!MakeRoomForPin(session.tenant)) break;
      num_with_pins_.Add(session.tenant, 1);
    }
    pool_.Pin(block);
    session.blocks.push_back(block);
  }
  if (session.blocks.empty()) return;
  tenants_[session.tenant].with_pins.emplace(session.last_use, *found);
  CountList(&session);
  while (all_listed_ > max_listed_) {
    Unpin(&OldestWithPins(num_listed_.largest()));
  }
}

bool Sessions::MakeRoomForPin(TenantIndex tenant) {
  if (quota_ == 0) return false;
  while (pool_.num_with_pins() >= quota_) {
    const TenantIndex loser = num_with_pins_.largest();
    if (num_with_pins_.of(loser) <= num_with_pins_.of(tenant) + 1) return false;
    UnpinLast(&OldestWithPins(loser));
  }
  return true;
}

bool Sessions::Release(TenantIndex tenant, std::string_view id) {
  const std::optional<Position> session = Find(tenant, id);
  if (session) Erase(*session);
  return session.has_value();
}

void Sessions::Expire(double now) {
  // Counted, since a session in use goes round to the back.
  for (int32_t left = size(); left > 0 && by_expiry_.front().expiry <= now;
       --left) {
    if (by_expiry_.front().num_requests > 0) {
      Renew(by_expiry_.begin(), now);
    } else {
      Erase(by_expiry_.begin());
    }
  }
}

std::optional<double> Sessions::NextExpiry() const {
  if (by_expiry_.empty()) return std::nullopt;
  return by_expiry_.front().expiry;
}

bool Sessions::UnpinOldest() {
  // Pins on active blocks keep nothing from anybody.
  if (pool_.count(BlockState::kPinned) == 0) return false;
  for (const int32_t before = pool_.num_available();
       pool_.num_available() == before;) {
    UnpinLast(&OldestWithPins(num_with_pins_.largest()));
  }
  return true;
}

void Sessions::UnpinAll() {
  for (Session& session : by_expiry_) Unpin(&session);
}

std::vector<BlockId> Sessions::AllPins() const {
  std::vector<BlockId> pins;
  for (const Session& session : by_expiry_) {
    pins.insert(pins.end(), session.blocks.begin(), session.blocks.end());
  }
  return pins;
}

std::optional<Sessions::Position> Sessions::Find(TenantIndex tenant,
                                                 std::string_view id) const {
  if (size(tenant) == 0) return std::nullopt;
  const auto found = tenants_[tenant].by_id.find(id);
  if (found == tenants_[tenant].by_id.end()) return std::nullopt;
  return found->second;
}

std::optional<Sessions::Position> Sessions::Find(const Ticket& ticket) const {
  const std::optional<Position> session = Find(ticket.tenant, ticket.id);
  if (session && (*session)->serial != ticket.serial) return std::nullopt;
  return session;
}

void Sessions::Renew(Position session, double now) {
  session->expiry = now + ttl_;
  by_expiry_.splice(by_expiry_.end(), by_expiry_, session);
  TenantSessions& tenant = tenants_[session->tenant];
  const uint64_t before = std::exchange(session->last_use, next_serial_++);
  tenant.by_use.erase(before);
  tenant.by_use.emplace(session->last_use, session);
  if (tenant.with_pins.erase(before) > 0) {
    tenant.with_pins.emplace(session->last_use, session);
  }
}

Sessions::Session& Sessions::OldestWithPins(TenantIndex tenant) {
  return *tenants_[tenant].with_pins.begin()->second;
}

// Pins go last to first, so that a prefix is evicted from its end.
void Sessions::UnpinLast(Session* session) {
  const BlockId block = session->blocks.back();
  session->blocks.pop_back();
  pool_.Unpin(block);
  if (!pool_.has_pins(block)) num_with_pins_.Add(session->tenant, -1);
  if (session->blocks.empty()) {
    tenants_[session->tenant].with_pins.erase(session->last_use);
    CountList(session);
  }
}

void Sessions::CountList(Session* session) {
  session->blocks.shrink_to_fit();
  const auto size = static_cast<int32_t>(session->blocks.size());
  const int32_t change = size - std::exchange(session->num_listed, size);
  num_listed_.Add(session->tenant, change);
  all_listed_ += change;
}

void Sessions::Unpin(Session* session) {
  while (!session->blocks.empty()) UnpinLast(session);
}

void Sessions::Erase(Position session) {
  Unpin(&*session);
  TenantSessions& tenant = tenants_[session->tenant];
  tenant.by_id.erase(session->id);
  tenant.by_use.erase(session->last_use);
  num_sessions_.Add(session->tenant, -1);
  by_expiry_.erase(session);
}

}  // namespace quire::scheduler
