// The scheduler core's own time, with no worker: results are made up.

#include <algorithm>
#include <chrono>
#include <random>
#include <utility>
#include <vector>

#include "benchmark/benchmark.h"
#include "common/status.h"
#include "scheduler/core/scheduler.h"

namespace quire::scheduler {
namespace {

constexpr int kVocabSize = 50'000;
constexpr int kBlockSize = 32;
constexpr int kMillion = 1'000'000;

SchedulerConfig Config(int max_seqs, int num_blocks) {
  return {.limits = {.vocab_size = kVocabSize,
                     .max_model_len = kMillion,
                     .max_seqs = max_seqs,
                     .max_batch_tokens = 4096,
                     .block_size = kBlockSize,
                     .num_blocks = num_blocks}};
}

// A scheduler, and the seconds spent in its steps.
class Driver {
 public:
  explicit Driver(const SchedulerConfig& config)
      : scheduler_(config, MakePolicy("fifo")),
        generations_(config.limits.max_seqs) {
    scheduler_.StartEpoch(0);
  }

  void Add(int prompt_length, int max_tokens) {
    TokenRequest request{.id = next_id_++, .max_tokens = max_tokens};
    request.prompt.resize(prompt_length);
    for (TokenId& token : request.prompt) token = AnyToken();
    scheduler_.Add(std::move(request));
  }

  // Returns the time of planning, committing and taking the output.
  double Step() {
    const Clock::time_point start = Clock::now();
    const StepPlan plan = scheduler_.Plan().value();
    const Clock::time_point planned = Clock::now();
    StepResult result = Answer(plan);
    const Clock::time_point answered = Clock::now();
    QUIRE_CHECK(scheduler_.Commit(std::move(result)).ok());
    const std::vector<ChoiceOutput> outputs = scheduler_.TakeOutputs();
    const Clock::duration spent = planned - start + (Clock::now() - answered);
    return std::chrono::duration<double>(spent).count();
  }

  double Drain() {
    double seconds = 0;
    while (!scheduler_.idle()) seconds += Step();
    return seconds;
  }

  void FillCache() {
    while (stats().totals.evicted_blocks == 0) {
      Add(4096, 1);
      Drain();
    }
  }

  SchedulerStats stats() const { return scheduler_.stats(); }

 private:
  using Clock = std::chrono::steady_clock;

  TokenId AnyToken() { return static_cast<TokenId>(random_() % kVocabSize); }

  StepResult Answer(const StepPlan& plan) {
    for (const SlotStart& start : plan.starts)
      generations_[start.slot] = start.generation;
    StepResult result{.step = plan.step};
    for (const Chunk& chunk : plan.chunks) {
      if (chunk.yield == Yield::kNothing) continue;
      result.slots.push_back(
          {chunk.slot, generations_[chunk.slot], {AnyToken()}});
    }
    return result;
  }

  Scheduler scheduler_;
  std::vector<uint32_t> generations_;  // By slot.
  std::minstd_rand random_;
  RequestId next_id_ = 0;
};

// Decodes over a pool that is full of cached blocks, so each new one evicts.
void PlanAndCommit(benchmark::State& state) {
  const int batch = state.range(0);
  Driver driver(Config(batch, state.range(2)));
  driver.FillCache();
  for (int i = 0; i < batch + state.range(1); ++i) {
    driver.Add(128 + i % kBlockSize, kMillion);
  }
  while (driver.stats().running_sequences < batch) driver.Step();
  driver.Step();
  for (auto _ : state) state.SetIterationTime(driver.Step());
  QUIRE_CHECK(driver.stats().running_sequences == batch);
}
BENCHMARK(PlanAndCommit)
    ->ArgNames({"batch", "waiting", "blocks"})
    ->Args({64, 0, 100'000})
    ->Args({256, 0, 100'000})
    ->Args({1024, 0, 100'000})
    ->Args({256, 10'000, 100'000})
    ->Args({256, 0, kMillion})
    ->Iterations(2000)
    ->UseManualTime()
    ->Unit(benchmark::kMicrosecond);

// Prompts that share nothing, through a full cache and through none.
void CachingWithNoHits(benchmark::State& state) {
  constexpr int kBlocksInPrompt = 64;
  SchedulerConfig config = Config(256, state.range(0));
  Driver with_cache(config);
  with_cache.FillCache();
  config.prefix_cache = false;
  Driver without(config);
  double added = 0;
  for (auto _ : state) {
    with_cache.Add(kBlocksInPrompt * kBlockSize, 1);
    without.Add(kBlocksInPrompt * kBlockSize, 1);
    added += with_cache.Drain() - without.Drain();
  }
  state.counters["added_ns_a_block"] =
      1e9 * added / kBlocksInPrompt / state.iterations();
}
BENCHMARK(CachingWithNoHits)
    ->ArgName("blocks")
    ->Arg(100'000)
    ->Arg(kMillion)
    ->Iterations(5000);

// The blocks that one sequence holds as it nears 8 windows' length.
int BlocksHeld(std::vector<CacheSpec> cache_groups, int window) {
  SchedulerConfig config = Config(1, kMillion);
  config.limits.cache_groups = std::move(cache_groups);
  Driver driver(config);
  driver.Add(7 * window, window);
  int most = 0;
  while (driver.Step(), driver.stats().running_sequences > 0) {
    most = std::max(most, driver.stats().active_blocks);
  }
  return most;
}

void FiveWindowLayersToOne(benchmark::State& state) {
  const int w = state.range(0);
  std::vector<CacheSpec> mixed(5, CacheSpec::Window(w));
  mixed.push_back(CacheSpec::Full());
  for (auto _ : state) {
    state.counters["percent_of_full"] =
        100.0 * BlocksHeld(mixed, w) /
        BlocksHeld(std::vector(6, CacheSpec::Full()), w);
  }
}
BENCHMARK(FiveWindowLayersToOne)
    ->ArgName("window")
    ->Arg(512)
    ->Arg(1024)
    ->Iterations(1);

}  // namespace
}  // namespace quire::scheduler
