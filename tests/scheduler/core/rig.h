#ifndef QUIRE_TESTS_SCHEDULER_CORE_RIG_H_
#define QUIRE_TESTS_SCHEDULER_CORE_RIG_H_

#include <deque>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "scheduler/core/scheduler.h"
#include "tests/scheduler/fake_model.h"
#include "tests/support/status_matchers.h"

namespace quire::scheduler {

inline constexpr int kBlockSize = 16;

inline SchedulerConfig PoolOf(int num_blocks, int max_batch_tokens = 64) {
  return {.limits = {.vocab_size = kFakeVocabSize,
                     .max_model_len = 1000,
                     .max_seqs = 8,
                     .max_batch_tokens = max_batch_tokens,
                     .block_size = kBlockSize,
                     .num_blocks = num_blocks}};
}

// The same request under another id.
inline TokenRequest Again(TokenRequest request, RequestId id) {
  request.id = id;
  return request;
}

// A scheduler wired to a fake model, whose results wait to be committed.
struct Rig {
  explicit Rig(const SchedulerConfig& config, std::string_view policy = "fifo")
      : limits(config.limits),
        scheduler(config, MakePolicy(policy)),
        model(limits) {
    scheduler.StartEpoch(epoch);
  }

  void Add(const TokenRequest& request) {
    ASSERT_OK(CheckRequest(request, limits));
    scheduler.Add(request);
  }

  // Returns whether there was a step to plan.
  bool Plan() {
    std::optional<StepPlan> plan = scheduler.Plan();
    if (!plan) return false;
    results.push_back(model.Run(*plan));
    plans.push_back(*std::move(plan));
    return true;
  }

  void Commit() {
    EXPECT_OK(scheduler.Commit(std::move(results.front())));
    results.pop_front();
  }

  // Fills the pipeline and commits one step. Returns whether there was one.
  bool Step() {
    while (Plan()) {
    }
    if (results.empty()) return false;
    Commit();
    return true;
  }

  // Runs to the end, where nothing may be left.
  void Drain() {
    for (int i = 0; i < 100'000 && Step(); ++i) {
    }
    EXPECT_EQ(stats().running_sequences, 0);
    EXPECT_EQ(stats().waiting_sequences, 0);
    EXPECT_EQ(stats().active_blocks, 0);
    EXPECT_OK(scheduler.Audit());
  }

  // Runs a request to its end, and returns how many tokens it found cached.
  int Serve(const TokenRequest& request) {
    Add(request);
    Drain();
    const ChoiceOutput& output = Output(request.id);
    EXPECT_EQ(output.tokens, SoloTokens(request, request.max_tokens));
    return output.cached_tokens;
  }

  int TokensPlanned() const {
    int count = 0;
    for (const StepPlan& plan : plans) {
      for (const Chunk& chunk : plan.chunks) count += chunk.num_tokens;
    }
    return count;
  }

  // Loses the KV. The results still waiting will come late.
  void NewEpoch() {
    scheduler.EndEpoch();
    scheduler.StartEpoch(++epoch);
    model = FakeModel(limits);
  }

  const ChoiceOutput& Output(RequestId request, int choice = 0) {
    transcripts.Add(scheduler.TakeOutputs());
    return transcripts.Of(request, choice);
  }

  SchedulerStats stats() const { return scheduler.stats(); }
  Totals totals() const { return scheduler.stats().totals; }

  StepLimits limits;
  Scheduler scheduler;
  FakeModel model;
  uint64_t epoch = 1;
  std::vector<StepPlan> plans;
  std::deque<StepResult> results;
  Transcripts transcripts;
};

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SCHEDULER_CORE_RIG_H_
