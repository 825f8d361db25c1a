#include "scheduler/engine/metrics/tenant_metrics.h"

#include <algorithm>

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

std::shared_ptr<const std::string> TenantMetrics::Text(
    std::span<const TenantStats> tenants, Time now) const {
  // Rendering this many takes about a millisecond.
  constexpr size_t kMaxFreshTenants = 64;
  constexpr double kReuseSeconds = 5;
  {
    const MutexLock lock(mutex_);
    if (now < text_expiry_) return text_;
  }
  auto text = std::make_shared<const std::string>(Render(tenants));
  const MutexLock lock(mutex_);
  if (std::max(tenants.size(), outcomes_.size()) > kMaxFreshTenants) {
    text_ = text;
    text_expiry_ = SecondsAfter(now, kReuseSeconds);
  }
  return text;
}

std::string TenantMetrics::Render(std::span<const TenantStats> tenants) const {
  Page page;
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
  return page.Text();
}

}  // namespace quire::scheduler
