#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_TENANT_METRICS_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_TENANT_METRICS_H_

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "common/client_id.h"
#include "common/mutex.h"
#include "scheduler/core/stats.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/metrics/outcome.h"

namespace quire::scheduler {

// How metrics and logs name a tenant.
std::string TenantLabel(TenantId tenant);

// The series that have a `tenant` label. A tenant has none until its first
// request, so unused keys cost nothing. Tenant 0, that of a server without
// keys, never has any. Thread-safe.
class TenantMetrics {
 public:
  void RecordOutcome(TenantId tenant, Outcome outcome);

  // Returns the series in Prometheus' text format. A scrape needs no key and
  // must stay cheap, so the text for many tenants is reused for a few seconds.
  std::shared_ptr<const std::string> Text(std::span<const TenantStats> tenants,
                                          Time now) const;

 private:
  using Outcomes = std::map<TenantId, std::array<int64_t, kNumOutcomes>>;

  std::string Render(std::span<const TenantStats> tenants) const;

  mutable Mutex mutex_;
  Outcomes outcomes_ ABSL_GUARDED_BY(mutex_);
  mutable std::shared_ptr<const std::string> text_ ABSL_GUARDED_BY(mutex_);
  mutable Time text_expiry_ ABSL_GUARDED_BY(mutex_) = Time::min();
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_TENANT_METRICS_H_
