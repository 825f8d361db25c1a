#ifndef QUIRE_SCHEDULER_CORE_TENANTS_H_
#define QUIRE_SCHEDULER_CORE_TENANTS_H_

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "common/client_id.h"
#include "scheduler/core/stats.h"

namespace quire::scheduler {

// Counts from 0, in the order of the tenants' first requests.
using TenantIndex = int32_t;

// The statistics of every tenant that has sent a request. Not thread-safe.
class Tenants {
 public:
  TenantIndex FindOrAdd(TenantId id) {
    const auto [found, added] = indexes_.try_emplace(id, stats_.size());
    if (added) stats_.push_back({.tenant = id});
    return found->second;
  }

  std::optional<TenantIndex> Find(TenantId id) const {
    const auto found = indexes_.find(id);
    if (found == indexes_.end()) return std::nullopt;
    return found->second;
  }

  TenantStats& operator[](TenantIndex index) { return stats_[index]; }
  const std::vector<TenantStats>& stats() const { return stats_; }

 private:
  std::unordered_map<TenantId, TenantIndex> indexes_;
  std::vector<TenantStats> stats_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_TENANTS_H_
