#include "scheduler/api/memory_budget.h"

#include <algorithm>

namespace quire::scheduler {
namespace {

constexpr int64_t kLightBytes = int64_t{1} << 20;
// Only requests that have started overdraw, so slots bound the number of these.
constexpr int64_t kMaxOverdraftBytes = int64_t{128} << 10;
// A tenant must leave free one part in this many, of what it could have.
constexpr int64_t kPartsToStart = 4;
constexpr int64_t kPartsToGrow = 6;

struct Holdings {
  int64_t all = 0;
  int64_t tenant = 0;
  int64_t connection = 0;
  int64_t request = 0;
};

// Solves held + growth = (parts - 1) * (parent_room - growth) for the growth.
int64_t RoomWithin(int64_t parent_room, int64_t held, int64_t parts = 8) {
  return parent_room - parent_room / parts - held / parts;
}

// How many more bytes a request may take.
int64_t Room(int64_t limit, const Holdings& held, int64_t tenant_parts) {
  const auto with_tenant_parts = [&](int64_t parts) {
    const int64_t tenant = RoomWithin(limit - held.all, held.tenant, parts);
    return RoomWithin(RoomWithin(tenant, held.connection), held.request);
  };
  const int64_t while_light =
      std::min(with_tenant_parts(8), kLightBytes - held.connection);
  return std::max(while_light, with_tenant_parts(tenant_parts));
}

// The room for a request that holds `own` on a server that is otherwise idle.
// Its connections still hold a little, and waiting would not free that.
int64_t RoomAlone(int64_t limit, int64_t own) {
  return Room(limit - limit / 16, {own, own, own, own}, kPartsToStart);
}

template <typename Map>
int64_t HeldBy(const Map& holders, const typename Map::key_type& holder) {
  const auto found = holders.find(holder);
  return found == holders.end() ? 0 : found->second;
}

template <typename Map>
void AddTo(Map& holders, const typename Map::key_type& holder, int64_t bytes) {
  const auto entry = holders.try_emplace(holder).first;
  entry->second += bytes;
  if (entry->second == 0) holders.erase(entry);
}

}  // namespace

void MemoryBudget::SetLimit(int64_t limit) {
  const MutexLock lock(mutex_);
  limit_ = limit;
}

int64_t MemoryBudget::limit() const {
  const MutexLock lock(mutex_);
  return limit_;
}

int64_t MemoryBudget::used() const {
  const MutexLock lock(mutex_);
  return used_;
}

int64_t MemoryBudget::max_request_bytes() const {
  return RoomAlone(limit(), 0);
}

MemoryBudget::Verdict MemoryBudget::Take(Account& account, int64_t bytes) {
  const MutexLock lock(mutex_);
  const Verdict verdict = Judge(account, bytes, kPartsToStart);
  if (verdict == Verdict::kFits) Add(account, bytes);
  return verdict;
}

MemoryBudget::Verdict MemoryBudget::Grow(Account& account, int64_t bytes) {
  const MutexLock lock(mutex_);
  const Verdict verdict = Judge(account, bytes, kPartsToGrow);
  if (verdict != Verdict::kFits) {
    if (account.overdraft + bytes > kMaxOverdraftBytes) return verdict;
    account.overdraft += bytes;
  }
  Add(account, bytes);
  return Verdict::kFits;
}

void MemoryBudget::Force(Account& account, int64_t bytes) {
  const MutexLock lock(mutex_);
  Add(account, bytes);
}

MemoryBudget::Verdict MemoryBudget::Check(const Account& account,
                                          int64_t bytes) const {
  const MutexLock lock(mutex_);
  return Judge(account, bytes, kPartsToStart);
}

MemoryBudget::Verdict MemoryBudget::Judge(const Account& account, int64_t bytes,
                                          int64_t parts) const {
  const int64_t own = account.bytes;
  if (bytes > RoomAlone(limit_, own)) return Verdict::kNever;
  const Holdings held = {used_, HeldBy(by_tenant_, account.client.tenant),
                         HeldBy(by_connection_, account.client), own};
  return bytes > Room(limit_, held, parts) ? Verdict::kNotNow : Verdict::kFits;
}

void MemoryBudget::Add(Account& account, int64_t bytes) {
  used_ += bytes;
  account.bytes += bytes;
  AddTo(by_tenant_, account.client.tenant, bytes);
  AddTo(by_connection_, account.client, bytes);
}

}  // namespace quire::scheduler
