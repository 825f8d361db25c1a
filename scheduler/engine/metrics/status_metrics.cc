#include "scheduler/engine/metrics/status_metrics.h"

#include <array>
#include <cstdint>
#include <utility>

#include "common/escape.h"
#include "common/version.h"

namespace quire::scheduler {
namespace {

void AddKvMemory(const EngineStatus& status, Page& page) {
  const SchedulerStats& stats = status.stats;
  const std::array<std::pair<const char*, int64_t>, 4> states = {
      {{"free", stats.free_blocks},
       {"cached", stats.cached_blocks},
       {"pinned", stats.pinned_blocks},
       {"active", stats.active_blocks}}};

  page.Gauge("quire_kv_blocks", "KV blocks by state; they sum to the pool.");
  for (const auto& [state, blocks] : states) {
    page.Add(blocks, {{"state", state}});
  }
  page.Gauge("quire_kv_bytes", "KV memory by state and rank.");
  for (size_t rank = 0; rank < status.ranks.size(); ++rank) {
    for (const auto& [state, blocks] : states) {
      page.Add(blocks * status.ranks[rank].kv_bytes_per_block,
               {{"state", state}, {"rank", std::to_string(rank)}});
    }
  }
  page.Gauge("quire_kv_pool_blocks", "KV blocks in the pool.")
      .Add(status.limits.num_blocks);
  page.Gauge("quire_kv_block_tokens", "Token positions in a block.")
      .Add(status.limits.block_size);
  page.Gauge("quire_kv_active_fill_ratio",
             "Share of the active blocks' positions that hold KV.")
      .Add(stats.active_fill);
  page.Gauge("quire_sessions", "Sessions that pin blocks.").Add(stats.sessions);
  page.Counter("quire_kv_evicted_blocks_total",
               "Cached blocks given up to make room.")
      .Add(stats.totals.evicted_blocks);
  page.Counter("quire_preemptions_total",
               "Times that a sequence lost its blocks to another.")
      .Add(stats.totals.preemptions);
  page.Counter("quire_kv_saturated_values_total",
               "Elements of keys and values beyond the range of --kv-dtype.")
      .Add(status.saturated_kv);
}

void AddLoad(const SchedulerStats& stats, Page& page) {
  page.Gauge("quire_requests_running", "Requests with a running sequence.")
      .Add(stats.running_requests);
  page.Gauge("quire_requests_waiting", "Requests whose sequences all wait.")
      .Add(stats.waiting_requests);
  page.Gauge("quire_sequences_running", "Sequences that hold a slot.")
      .Add(stats.running_sequences);
  page.Gauge("quire_sequences_waiting", "Sequences in the queue.")
      .Add(stats.waiting_sequences);

  const Totals& totals = stats.totals;
  page.Counter("quire_prompt_tokens_total",
               "Prompt tokens, counted at a request's first token.")
      .Add(totals.prompt_tokens);
  page.Counter("quire_prefix_hit_tokens_total",
               "Prompt tokens that came from the prefix cache.")
      .Add(totals.cached_tokens);
  page.Counter("quire_generated_tokens_total", "Tokens generated.")
      .Add(totals.generated_tokens);
  page.Counter("quire_recomputed_tokens_total",
               "Tokens computed again after a preemption or a recovery, or "
               "with LongRoPE's long factors.")
      .Add(totals.recomputed_tokens);
}

void AddWorkers(const EngineStatus& status, Page& page) {
  const auto add_ranks = [&](auto RankStatus::*field) {
    for (size_t rank = 0; rank < status.ranks.size(); ++rank) {
      page.Add(status.ranks[rank].*field, {{"rank", std::to_string(rank)}});
    }
  };
  page.Gauge("quire_ready", "1 while the workers serve.").Add(status.ready);
  page.Gauge("quire_worker_up", "1 if the rank's worker is connected.");
  add_ranks(&RankStatus::connected);
  page.Gauge("quire_worker_weight_bytes", "Model weights that a rank holds.");
  add_ranks(&RankStatus::weight_bytes);
  page.Gauge("quire_worker_free_memory_bytes",
             "Free memory of a rank's device, as last reported.");
  add_ranks(&RankStatus::free_memory_bytes);
  page.Counter("quire_recoveries_total",
               "Times that the workers served again after a loss.")
      .Add(status.recoveries);
  page.Counter("quire_worker_busy_seconds_total", "Rank 0's time in steps.")
      .Add(status.stats.totals.worker_busy_seconds);
  page.Counter("quire_worker_idle_seconds_total",
               "Rank 0's time between steps while work was at hand.")
      .Add(status.stats.totals.worker_idle_seconds);
}

// Adds the series that the Gateway API Inference Extension reads by default. It
// accepts only gauges, and expects the usage as a fraction despite the name.
void AddGatewayMetrics(const EngineStatus& status,
                       const std::string& model_name, Page& page) {
  const SchedulerStats& stats = status.stats;
  const StepLimits& limits = status.limits;
  const Page::Labels model = {{"model_name", model_name}};
  const double in_use = stats.active_blocks + stats.pinned_blocks;
  const double usage = limits.num_blocks > 0 ? in_use / limits.num_blocks : 0;
  page.Gauge("vllm:num_requests_running", "As quire_requests_running.")
      .Add(stats.running_requests, model);
  page.Gauge("vllm:num_requests_waiting", "As quire_requests_waiting.")
      .Add(stats.waiting_requests, model);
  page.Gauge("vllm:kv_cache_usage_perc",
             "Share of the KV pool that is active or pinned, from 0 to 1.")
      .Add(usage, model);
  page.Gauge("vllm:cache_config_info", "The KV pool's size, in labels.");
  if (limits.num_blocks == 0) return;
  // Gateways multiply the two for the capacity in tokens, and a token takes
  // room in every cache group.
  const int32_t blocks = limits.num_blocks / limits.num_groups();
  page.Add(1, {{"block_size", std::to_string(limits.block_size)},
               {"num_gpu_blocks", std::to_string(blocks)}});
}

}  // namespace

void AddStatusMetrics(const EngineStatus& status, const std::string& model_name,
                      Page& page) {
  page.Gauge("quire_info", "What is served, in labels.")
      .Add(1, {{"model", model_name},
               {"version", Version()},
               {"collective", WellFormed(status.collective)}});
  AddKvMemory(status, page);
  AddLoad(status.stats, page);
  AddWorkers(status, page);
  AddGatewayMetrics(status, model_name, page);
}

}  // namespace quire::scheduler
