#include "scheduler/engine/metrics/tenant_metrics.h"

#include "fmt/core.h"
#include "scheduler/engine/metrics/page.h"

namespace quire::scheduler {
namespace {

void AddEngineStats(std::span<const TenantStats> tenants, Page& page) {
  const auto add = [&](auto TenantStats::*field, Page::Labels labels = {}) {
    labels.insert(labels.begin(), {"tenant", ""});
    for (const TenantStats& stats : tenants) {
      if (stats.tenant == 0) continue;
      labels.front().value = TenantLabel(stats.tenant);
      page.Add(stats.*field, labels);
    }
  };
  page.Gauge("quire_tenant_sequences_running",
             "A tenant's sequences that hold a slot.");
  add(&TenantStats::running_sequences);
  page.Gauge("quire_tenant_sequences_waiting",
             "A tenant's sequences in the queue.");
  add(&TenantStats::waiting_sequences);
  page.Gauge("quire_tenant_kv_blocks", "KV blocks that a tenant holds.");
  add(&TenantStats::active_blocks, {{"state", "active"}});
  add(&TenantStats::pinned_blocks, {{"state", "pinned"}});
  page.Counter("quire_tenant_prompt_tokens_total",
               "A tenant's prompt tokens, counted at a request's first token.");
  add(&TenantStats::prompt_tokens);
  page.Counter("quire_tenant_prefix_hit_tokens_total",
               "A tenant's prompt tokens that came from the prefix cache.");
  add(&TenantStats::cached_tokens);
  page.Counter("quire_tenant_generated_tokens_total",
               "Tokens generated for a tenant.");
  add(&TenantStats::generated_tokens);
  page.Counter("quire_tenant_preemptions_total",
               "Times that a tenant's sequence lost its blocks to another.");
  add(&TenantStats::preemptions);
}

}  // namespace

std::string TenantLabel(TenantId tenant) {
  return fmt::format("{:016x}", tenant);
}

void TenantMetrics::RecordOutcome(TenantId tenant, Outcome outcome) {
  if (tenant == 0) return;
  const MutexLock lock(mutex_);
  ++outcomes_[tenant][static_cast<size_t>(outcome)];
}

void TenantMetrics::AddTo(Page& page,
                          std::span<const TenantStats> tenants) const {
  AddEngineStats(tenants, page);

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
