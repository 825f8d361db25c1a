#include "scheduler/api/net/gate.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "common/log.h"
#include "common/process/descriptors.h"
#include "common/status.h"

namespace quire::scheduler::net {
namespace {

// No key has this id, so connections' memory is in no tenant's share.
constexpr TenantId kNoTenant = std::numeric_limits<TenantId>::max();
constexpr size_t kMaxReservedForStrangers = 1024;
// However small the budget, a few connections fit.
constexpr size_t kMinBytes = size_t{1} << 20;
// The grace grows with the number of strangers, so that a flood can hold up
// the backlog, and a probe in it, by only this much for each of its sockets.
constexpr std::chrono::milliseconds kGracePerStranger{1};

}  // namespace

Gate::Gate(MemoryBudget& budget, GateLimits limits)
    : budget_(budget), account_{{.tenant = kNoTenant}}, limits_(limits) {
  const MutexLock lock(mutex_);
  UpdateRoom();
  // Warn only if the operator chose the limit.
  if (room_.admitted.connections < limits.max_connections &&
      limits.max_connections != GateLimits().max_connections) {
    LogWarning("the limit of {} open files lowers --max-connections to {}",
               limits.open_files.value_or(OpenFileLimit()),
               room_.admitted.connections);
  }
}

bool Gate::HasRoom(size_t bytes) {
  const MutexLock lock(mutex_);
  UpdateRoom();
  if (closing_ >= room_.closing) return false;
  if (num_strangers() == 0 || StrangersFit({1, bytes})) return true;
  const Place& next = NextStranger();
  auto grace =
      std::clamp(kGracePerStranger * static_cast<int64_t>(num_strangers()),
                 limits_.stranger_grace / 10, limits_.stranger_grace);
  if (!next.speaking_) grace = std::min(grace, limits_.silent_grace);
  return Clock::now() - next.queued_at_ >= grace;
}

std::unique_ptr<Gate::Place> Gate::Enter(const std::string& protocol,
                                         size_t bytes) {
  const MutexLock lock(mutex_);
  while (num_strangers() > 0 && !StrangersFit({1, bytes})) {
    Evict(NextStranger());
  }
  std::unique_ptr<Place> place(new Place(*this, counts_[protocol], bytes));
  ++place->counts_.open;
  budget_.Force(account_, static_cast<int64_t>(bytes));
  Link(*place);
  return place;
}

void Gate::EvictStranger() {
  const MutexLock lock(mutex_);
  if (num_strangers() > 0 &&
      Clock::now() - NextStranger().queued_at_ >= limits_.stranger_grace) {
    Evict(NextStranger());
  }
}

Gate::Counts Gate::counts(const std::string& protocol) const {
  const MutexLock lock(mutex_);
  const auto found = counts_.find(protocol);
  return found == counts_.end() ? Counts() : found->second;
}

void Gate::UpdateRoom() {
  const size_t descriptors = std::max<size_t>(
      DescriptorsForClients(limits_.open_files.value_or(OpenFileLimit())), 8);
  room_.closing = std::clamp<size_t>(descriptors / 32, 2, 256);
  const size_t open = descriptors - room_.closing;
  room_.min_strangers =
      std::clamp<size_t>(open / 8, 2, kMaxReservedForStrangers);
  room_.admitted.connections =
      std::min(limits_.max_connections, open - room_.min_strangers);
  room_.open =
      std::min(open, room_.admitted.connections + kMaxReservedForStrangers);
  // These parts are small enough that connections, on top of all that one
  // tenant's large requests may hold, still leave room for small requests.
  const auto budget = static_cast<size_t>(budget_.limit());
  room_.min_stranger_bytes = std::max(budget / 16, kMinBytes);
  room_.admitted.bytes = std::max(budget / 4, kMinBytes);
}

size_t Gate::MaxStrangerBytes() const {
  // A burst of handshakes may borrow up to half of the admitted ones' memory.
  const size_t lent = room_.admitted.bytes / 2;
  return room_.min_stranger_bytes + lent - std::min(admitted_.bytes, lent);
}

Gate::Place& Gate::NextStranger() const {
  return *(silent_.size() >= speaking_.size() ? silent_ : speaking_).front();
}

bool Gate::StrangersFit(Usage more) const {
  const size_t strangers = num_strangers() + more.connections;
  return stranger_bytes_ + more.bytes <= MaxStrangerBytes() &&
         (strangers <= room_.min_strangers ||
          strangers + admitted_.connections <= room_.open);
}

double Gate::Share(Usage usage) const {
  const auto fraction = [](size_t part, size_t whole) {
    return static_cast<double>(part) / static_cast<double>(whole);
  };
  return std::max(fraction(usage.connections, room_.admitted.connections),
                  fraction(usage.bytes, room_.admitted.bytes));
}

Gate::Place* Gate::FindVictim(TenantId tenant, size_t bytes) const {
  if (tenants_.empty()) return nullptr;
  const auto own = tenants_.find(tenant);
  const Usage held = own == tenants_.end() ? Usage() : own->second.usage;
  const Clock::time_point now = Clock::now();
  const Tenant* idler = nullptr;
  for (const auto& [id, other] : tenants_) {
    if (other.idle.empty()) continue;
    const double share = Share(other.usage);
    const auto grace =
        share < Share(held) ? limits_.long_idle : limits_.idle_grace;
    if (now - other.idle.front()->queued_at_ >= grace &&
        (idler == nullptr || share > Share(idler->usage))) {
      idler = &other;
    }
  }
  if (idler != nullptr) return idler->idle.front();
  // Taking from a tenant that would then have less would only swap their roles.
  const Tenant& heaviest = Heaviest();
  return Share(heaviest.usage) >
                 Share({held.connections + 1, held.bytes + bytes})
             ? &LeastMissed(heaviest)
             : nullptr;
}

const Gate::Tenant& Gate::Heaviest() const {
  const Tenant* heaviest = &tenants_.begin()->second;
  for (const auto& [id, tenant] : tenants_) {
    if (Share(tenant.usage) > Share(heaviest->usage)) heaviest = &tenant;
  }
  return *heaviest;
}

Gate::Place& Gate::LeastMissed(const Tenant& tenant) {
  // Of the busy ones, the latest to start has the least work to lose.
  return *(tenant.idle.empty() ? tenant.busy.back() : tenant.idle.front());
}

absl::Status Gate::Admit(Place& place, TenantId tenant) {
  const MutexLock lock(mutex_);
  const auto refuse = [&place](std::string_view limit) {
    ++place.counts_.refused;
    return Unavailable("the server has too many connections ({})", limit);
  };
  if (place.evicted_) return refuse("--max-connections");
  if (place.tenant_ == tenant && place.busy_) return absl::OkStatus();
  while (!place.tenant_ && !tenants_.empty() &&
         Share({admitted_.connections + 1, admitted_.bytes + place.bytes_}) >
             1) {
    if (Place* const victim = FindVictim(tenant, place.bytes_)) {
      Evict(*victim);
    } else if (admitted_.connections >= limits_.max_connections) {
      return refuse("--max-connections");
    } else if (admitted_.connections >= room_.admitted.connections) {
      return refuse("its limit on open files lowers --max-connections");
    } else {
      return refuse("--client-memory lowers --max-connections");
    }
  }
  Unlink(place);
  place.tenant_ = tenant;
  place.busy_ = true;
  Link(place);
  return absl::OkStatus();
}

void Gate::SetSpeaking(Place& place) {
  const MutexLock lock(mutex_);
  if (place.evicted_ || place.tenant_ || place.speaking_) return;
  Unlink(place);
  place.speaking_ = true;
  Link(place);
}

void Gate::SetBusy(Place& place, bool busy) {
  const MutexLock lock(mutex_);
  if (place.evicted_ || !place.tenant_ || place.busy_ == busy) return;
  Unlink(place);
  place.busy_ = busy;
  Link(place);
}

void Gate::SetBytes(Place& place, size_t bytes) {
  const MutexLock lock(mutex_);
  const size_t before = std::exchange(place.bytes_, bytes);
  budget_.Force(account_,
                static_cast<int64_t>(bytes) - static_cast<int64_t>(before));
  if (place.evicted_) return;
  const auto update = [&](size_t& total) { total = total - before + bytes; };
  if (!place.tenant_) {
    update(stranger_bytes_);
    // Only those that speak grow.
    while (bytes > before && stranger_bytes_ > MaxStrangerBytes()) {
      Evict(*(speaking_.empty() ? silent_ : speaking_).front());
    }
    return;
  }
  update(admitted_.bytes);
  update(tenants_[*place.tenant_].usage.bytes);
  // The margin lets the connections of a full server go on reading.
  while (bytes > before && admitted_.bytes > room_.admitted.bytes / 4 * 5) {
    Evict(LeastMissed(Heaviest()));
  }
}

void Gate::OnEvicted(Place& place, std::function<void()> evict) {
  const MutexLock lock(mutex_);
  place.evict_ = std::move(evict);
  if (place.evicted_) place.evict_();
}

void Gate::Leave(Place& place) {
  const MutexLock lock(mutex_);
  if (place.evicted_) {
    --closing_;
  } else {
    Unlink(place);
  }
  --place.counts_.open;
  budget_.Force(account_, -static_cast<int64_t>(place.bytes_));
}

void Gate::Link(Place& place) {
  Queue* queue = place.speaking_ ? &speaking_ : &silent_;
  if (place.tenant_) {
    Tenant& tenant = tenants_[*place.tenant_];
    queue = place.busy_ ? &tenant.busy : &tenant.idle;
    for (Usage* usage : {&tenant.usage, &admitted_}) {
      ++usage->connections;
      usage->bytes += place.bytes_;
    }
  } else {
    stranger_bytes_ += place.bytes_;
  }
  place.position_ = queue->insert(queue->end(), &place);
  place.queued_at_ = Clock::now();
}

void Gate::Unlink(Place& place) {
  if (!place.tenant_) {
    (place.speaking_ ? speaking_ : silent_).erase(place.position_);
    stranger_bytes_ -= place.bytes_;
    return;
  }
  Tenant& tenant = tenants_[*place.tenant_];
  (place.busy_ ? tenant.busy : tenant.idle).erase(place.position_);
  for (Usage* usage : {&tenant.usage, &admitted_}) {
    --usage->connections;
    usage->bytes -= place.bytes_;
  }
  if (tenant.usage.connections == 0) tenants_.erase(*place.tenant_);
}

void Gate::Evict(Place& place) {
  Unlink(place);
  place.evicted_ = true;
  ++closing_;
  ++place.counts_.evicted;
  if (place.evict_) place.evict_();
}

}  // namespace quire::scheduler::net
