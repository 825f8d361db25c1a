#include "scheduler/engine/metrics/metrics.h"

#include <atomic>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "common/status.h"
#include "common/text.h"
#include "gmock/gmock.h"

namespace quire::scheduler {
namespace {

using testing::HasSubstr;
using testing::Not;

// By name and labels, as they are written.
std::map<std::string, double> Series(const std::string& page) {
  std::map<std::string, double> series;
  for (const std::string_view line : SplitAt(page, "\n")) {
    if (line.starts_with('#')) continue;
    const size_t space = line.rfind(' ');
    series.emplace(line.substr(0, space),
                   ParseNumber<double>(line.substr(space + 1)).value_or(-1));
  }
  return series;
}

EngineStatus TwoUnevenRanks() {
  EngineStatus status;
  status.ready = true;
  status.limits = {.block_size = 16,
                   .num_blocks = 100,
                   .cache_groups = {CacheSpec::Full(), CacheSpec::Window(64)}};
  status.ranks = {{true, "cpu", 7'000'000'001, 3'000'000'000, 11},
                  {false, "cpu", 5000, 1000, 12}};
  status.recoveries = 13;
  status.stats = {.running_sequences = 14,
                  .waiting_sequences = 15,
                  .running_requests = 6,
                  .waiting_requests = 7,
                  .free_blocks = 10,
                  .cached_blocks = 20,
                  .pinned_blocks = 30,
                  .active_blocks = 40,
                  .active_fill = 0.75,
                  .sessions = 16,
                  .totals = {.prompt_tokens = 17,
                             .generated_tokens = 18,
                             .cached_tokens = 19,
                             .evicted_blocks = 21,
                             .preemptions = 22,
                             .recomputed_tokens = 23,
                             .worker_busy_seconds = 2.5,
                             .worker_idle_seconds = 0.5}};
  return status;
}

TEST(MetricsTest, ReportsTheStatus) {
  const std::map<std::string, double> expected = {
      {R"(quire_kv_blocks{state="free"})", 10},
      {R"(quire_kv_blocks{state="cached"})", 20},
      {R"(quire_kv_blocks{state="pinned"})", 30},
      {R"(quire_kv_blocks{state="active"})", 40},
      {R"(quire_kv_bytes{state="active",rank="0"})", 120e9},
      {R"(quire_kv_bytes{state="pinned",rank="1"})", 30'000},
      {"quire_kv_pool_blocks", 100},
      {"quire_kv_block_tokens", 16},
      {"quire_kv_active_fill_ratio", 0.75},
      {"quire_kv_evicted_blocks_total", 21},
      {"quire_sessions", 16},
      {"quire_preemptions_total", 22},
      {"quire_requests_running", 6},
      {"quire_requests_waiting", 7},
      {"quire_sequences_running", 14},
      {"quire_sequences_waiting", 15},
      {"quire_prompt_tokens_total", 17},
      {"quire_generated_tokens_total", 18},
      {"quire_prefix_hit_tokens_total", 19},
      {"quire_recomputed_tokens_total", 23},
      {"quire_ready", 1},
      {R"(quire_worker_up{rank="0"})", 1},
      {R"(quire_worker_up{rank="1"})", 0},
      {R"(quire_worker_weight_bytes{rank="0"})", 7'000'000'001},
      {R"(quire_worker_free_memory_bytes{rank="1"})", 12},
      {"quire_recoveries_total", 13},
      {"quire_worker_busy_seconds_total", 2.5},
      {"quire_worker_idle_seconds_total", 0.5},
      {R"(vllm:num_requests_running{model_name="m"})", 6},
      {R"(vllm:num_requests_waiting{model_name="m"})", 7},
      {R"(vllm:kv_cache_usage_perc{model_name="m"})", 0.7},
      {R"(vllm:cache_config_info{block_size="16",num_gpu_blocks="50"})", 1}};
  const auto series = Series(Metrics("m").Scrape(TwoUnevenRanks()));
  for (const auto& [name, value] : expected) {
    ASSERT_TRUE(series.contains(name)) << name;
    EXPECT_EQ(series.at(name), value) << name;
  }
}

TEST(MetricsTest, ClaimsNoPoolBeforeThereIsOne) {
  const std::string page = Metrics("m").Scrape({});
  EXPECT_EQ(Series(page).at(R"(vllm:kv_cache_usage_perc{model_name="m"})"), 0);
  EXPECT_THAT(page, Not(HasSubstr("num_gpu_blocks")));
}

TEST(MetricsTest, AModelsNameStaysInItsLabel) {
  EXPECT_THAT(Metrics("a\"} 1\nb\\\xFF").Scrape({}),
              HasSubstr("{model_name=\"a\\\"} 1\\nb\\\\\uFFFD\"} 0\n"));
}

TEST(MetricsTest, BucketsIncludeTheirBoundAndAllBelow) {
  Metrics metrics("m");
  for (const double seconds :
       {0.25, 0.5, 0.625, 1000.0, std::numeric_limits<double>::quiet_NaN()}) {
    metrics.RecordQueueTime(seconds);
  }
  const auto series = Series(metrics.Scrape({}));
  EXPECT_EQ(series.at(R"(quire_queue_time_seconds_bucket{le="0.1"})"), 0);
  EXPECT_EQ(series.at(R"(quire_queue_time_seconds_bucket{le="0.5"})"), 2);
  EXPECT_EQ(series.at(R"(quire_queue_time_seconds_bucket{le="640"})"), 3);
  EXPECT_EQ(series.at(R"(quire_queue_time_seconds_bucket{le="+Inf"})"), 4);
  EXPECT_EQ(series.at("quire_queue_time_seconds_count"), 4);
  EXPECT_EQ(series.at("quire_queue_time_seconds_sum"), 1001.375);
}

TEST(MetricsTest, EachRecordGoesToItsOwnSeries) {
  Metrics metrics("m");
  metrics.RecordStep({.num_sequences = 3,
                      .num_tokens = 16,
                      .token_budget = 64,
                      .busy_seconds = 5});
  metrics.RecordFirstToken(6);
  metrics.RecordTokenGap(7);
  metrics.RecordOutcome(Outcome::kStop, 8);
  metrics.RecordOutcome(Outcome::kLength, 16);
  for (const ErrorMaker error :
       {Cancelled, DeadlineExceeded, InvalidArgument, PermissionDenied,
        ResourceExhausted, Unavailable, Internal}) {
    metrics.RecordOutcome(OutcomeOf(error("why")), 100);
  }
  const auto series = Series(metrics.Scrape({}));
  EXPECT_EQ(series.at("quire_batch_sequences_sum"), 3);
  EXPECT_EQ(series.at("quire_batch_fill_ratio_sum"), 0.25);
  EXPECT_EQ(series.at("quire_step_duration_seconds_sum"), 5);
  EXPECT_EQ(series.at("quire_time_to_first_token_seconds_sum"), 6);
  EXPECT_EQ(series.at("quire_inter_token_seconds_sum"), 7);
  EXPECT_EQ(series.at("quire_request_duration_seconds_sum"), 24);
  for (const std::string reason :
       {"stop", "length", "cancelled", "deadline_exceeded", "invalid",
        "unauthenticated", "overloaded", "unavailable", "failed"}) {
    EXPECT_EQ(series.at("quire_requests_total{reason=\"" + reason + "\"}"), 1);
  }
}

TEST(MetricsTest, ReportsTheFrontEnd) {
  const auto series =
      Series(Metrics("m").Scrape({}, {.client_memory_bytes = 1,
                                      .client_memory_limit_bytes = 2,
                                      .paused_requests = 3,
                                      .http = {4, 5, 6},
                                      .grpc = {7, 8, 9},
                                      .dropped_log_lines = 10}));
  const std::map<std::string, double> expected = {
      {"quire_client_memory_bytes", 1},
      {"quire_client_memory_limit_bytes", 2},
      {"quire_requests_paused", 3},
      {R"(quire_client_connections{protocol="http"})", 4},
      {R"(quire_client_connections_evicted_total{protocol="http"})", 5},
      {R"(quire_client_connections_refused_total{protocol="grpc"})", 9},
      {"quire_log_lines_dropped_total", 10}};
  EXPECT_THAT(series, testing::IsSupersetOf(expected));
}

TEST(MetricsTest, OnlyAKeysTenantHasSeries) {
  Metrics metrics("m");
  metrics.RecordOutcome(Outcome::kStop, 1);
  EXPECT_THAT(metrics.Scrape({}), Not(HasSubstr("tenant=")));
  metrics.RecordOutcome(Outcome::kStop, 1, 0xAB);
  const std::map<std::string, double> expected = {
      {R"(quire_requests_total{reason="stop"})", 2},
      {R"(quire_tenant_requests_total{tenant="00000000000000ab",reason="stop"})",
       1},
      {R"(quire_tenant_requests_total{tenant="00000000000000ab",reason="failed"})",
       0}};
  EXPECT_THAT(Series(metrics.Scrape({})), testing::IsSupersetOf(expected));
}

TEST(MetricsTest, ReportsEachTenantsPart) {
  const TenantStats stats = {.tenant = 0xAB,
                             .running_sequences = 1,
                             .waiting_sequences = 2,
                             .active_blocks = 3,
                             .pinned_blocks = 4,
                             .prompt_tokens = 5,
                             .cached_tokens = 6,
                             .generated_tokens = 7,
                             .preemptions = 8};
  const auto series = Series(Metrics("m").Scrape(
      {.tenants = std::make_shared<std::vector<TenantStats>>(1, stats)}));
  const auto value = [&](const std::string& name, const char* labels = "") {
    return series.at("quire_tenant_" + name + R"({tenant="00000000000000ab")" +
                     labels + "}");
  };
  EXPECT_EQ(value("sequences_running"), 1);
  EXPECT_EQ(value("sequences_waiting"), 2);
  EXPECT_EQ(value("kv_blocks", R"(,state="active")"), 3);
  EXPECT_EQ(value("kv_blocks", R"(,state="pinned")"), 4);
  EXPECT_EQ(value("prompt_tokens_total"), 5);
  EXPECT_EQ(value("prefix_hit_tokens_total"), 6);
  EXPECT_EQ(value("generated_tokens_total"), 7);
  EXPECT_EQ(value("preemptions_total"), 8);
}

TEST(MetricsTest, OnlyTheTextOfManyTenantsIsReused) {
  TenantMetrics metrics;
  const Time now = Clock::now();
  for (TenantId tenant = 1; tenant <= 65; ++tenant) {
    metrics.RecordOutcome(tenant, Outcome::kStop);
    ASSERT_THAT(*metrics.Text({}, now), HasSubstr(TenantLabel(tenant)));
  }
  metrics.RecordOutcome(66, Outcome::kStop);
  const auto has_it = HasSubstr(TenantLabel(66));
  EXPECT_THAT(*metrics.Text({}, SecondsAfter(now, 4)), Not(has_it));
  EXPECT_THAT(*metrics.Text({}, SecondsAfter(now, 6)), has_it);
}

TEST(MetricsTest, LosesNothingWhileScraped) {
  constexpr int kThreads = 4;
  constexpr int kEach = 50'000;
  Metrics metrics("m");
  std::atomic<int> finished = 0;
  std::vector<std::jthread> threads(kThreads);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (int i = 0; i < kEach; ++i) metrics.RecordTokenGap(i % 2);
      ++finished;
    });
  }
  while (finished < kThreads) {
    const auto series = Series(metrics.Scrape({}));
    ASSERT_EQ(series.at(R"(quire_inter_token_seconds_bucket{le="+Inf"})"),
              series.at("quire_inter_token_seconds_count"));
  }
  const auto series = Series(metrics.Scrape({}));
  EXPECT_EQ(series.at("quire_inter_token_seconds_count"), kThreads * kEach);
  EXPECT_EQ(series.at("quire_inter_token_seconds_sum"), kThreads * kEach / 2);
}

}  // namespace
}  // namespace quire::scheduler
