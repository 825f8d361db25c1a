#include "scheduler/engine/metrics/tenant_metrics.h"

#include "fmt/core.h"
#include "scheduler/engine/metrics/page.h"

namespace quire::scheduler {

std::string TenantLabel(TenantId tenant) {
  return fmt::format("{:016x}", tenant);
}

void TenantMetrics::RecordOutcome(TenantId tenant, Outcome outcome) {
  if (tenant == 0) return;
  const MutexLock lock(mutex_);
  ++outcomes_[tenant][static_cast<size_t>(outcome)];
}

void TenantMetrics::AddTo(Page& page) const {
  MutexLock lock(mutex_);
  const Outcomes outcomes = outcomes_;
  lock.Unlock();

  page.Counter("quire_tenant_requests_total",
               "A tenant's requests that have ended, by reason.");
  for (const auto& [tenant, counts] : outcomes) {
    const std::string label = TenantLabel(tenant);
    for (size_t i = 0; i < counts.size(); ++i) {
      const auto outcome = static_cast<Outcome>(i);
      if (outcome == Outcome::kUnauthenticated) continue;
      page.Add(counts[i],
               {{"tenant", label}, {"reason", std::string(NameOf(outcome))}});
    }
  }
}

}  // namespace quire::scheduler
