#include "tests/sim/simulation.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <utility>

#include "common/status.h"
#include "gtest/gtest.h"
#include "tests/scheduler/core/rig.h"
#include "tests/sim/fake_masks.h"

namespace quire::scheduler {
namespace {

constexpr int kNumEvents = 2000;
constexpr int kMaxUnfinished = 16;
constexpr int kMaxChoices = 3;
// Workers crash on any step that holds a request with this seed.
constexpr uint64_t kPoisonSeed = 1 << 30;

// Plans compare constraints by address, and a seed must replay its plans.
std::shared_ptr<const Constraint> AnyConstraint() {
  static const auto constraint = std::make_shared<const Constraint>();
  return constraint;
}

class Simulation {
 public:
  Simulation(uint32_t seed, Coverage* coverage)
      : random_(seed),
        config_(RandomConfig()),
        num_tenants_(Between(1, 3)),
        rig_(config_, kPolicies[Between(0, 2)]),
        coverage_(*coverage) {}

  std::vector<StepPlan> Run() && {
    for (int i = 0; i < kNumEvents && !failed(); ++i) {
      RandomEvent();
      CheckAccounts();
    }
    Drain();
    for (const TokenRequest& request : requests_) {
      for (int c = 0; c < request.num_choices && !failed(); ++c) {
        CheckChoice(request, c);
      }
    }
    const Totals totals = rig_.totals();
    coverage_["steps"] += totals.steps;
    coverage_["preemptions"] += totals.preemptions;
    coverage_["evictions"] += totals.evicted_blocks;
    coverage_["stale results"] += totals.stale_results;
    coverage_["cached tokens"] += totals.cached_tokens;
    coverage_["worker losses"] += static_cast<int64_t>(rig_.epoch) - 1;
    coverage_["steps with pins"] += steps_with_pins_;
    CountDrafts();
    return std::move(rig_.plans);
  }

 private:
  static bool failed() { return testing::Test::HasFailure(); }

  int Between(int low, int high) {
    return low + static_cast<int>(random_() % (high - low + 1));
  }
  bool OneIn(int n) { return Between(1, n) == 1; }
  std::string AnySession() { return std::to_string(Between(0, 3)); }

  TenantId AnyTenant() { return Between(1, num_tenants_); }

  SchedulerConfig RandomConfig() {
    SchedulerConfig config{
        .limits = {.vocab_size = kFakeVocabSize,
                   .max_model_len = Between(20, 90),
                   .max_seqs = Between(1, 8),
                   .max_batch_tokens = Between(1, 40),
                   .max_drafts = OneIn(2) ? 0 : Between(1, 6),
                   .block_size = Between(1, 8),
                   .num_blocks = Between(9, 60)},
        .admission_margin = Between(0, 4),
        .prefix_cache = !OneIn(6),
        .session_ttl_seconds = 1.0 * Between(1, 100),
        .session_quota = Between(0, 4) / 4.0,
        .max_sessions = Between(2, 4)};
    config.limits.cache_groups.resize(Between(1, 3));
    for (CacheSpec& spec : config.limits.cache_groups) {
      if (OneIn(2)) spec = CacheSpec::Window(Between(1, 24));
    }
    if (OneIn(3)) config.limits.short_rope_length = Between(2, 40);
    return config;
  }

  void RandomEvent() {
    const int roll = Between(0, 399);
    if (roll < 24) {
      Arrive();
    } else if (roll < 29) {
      EndOne();
    } else if (roll < 30) {
      // Any more, or closer together, could fail an innocent request.
      if (tokens_since_loss_ >= kMaxChoices && ++losses_ < kCrashesToProbation)
        LoseWorkers();
    } else if (roll < 32) {
      ReleaseSession();
    } else if (roll < 40) {
      rig_.scheduler.SetTime(now_ += Between(0, 10));
    } else if (roll < 44) {
      PauseOrResume();
    } else if (roll < 45) {
      Displace();
    } else if (roll < 65) {
      DeliverMask();
    } else if (roll < 250) {
      Plan();
    } else if (!rig_.results.empty()) {
      Commit();
    }
  }

  bool Plan() {
    if (!rig_.Plan()) {
      EXPECT_TRUE(!rig_.results.empty() || AllArePaused())
          << "nothing is in flight, and nothing can advance";
      return false;
    }
    CheckPlan(rig_.plans.back());
    masks_.Run(rig_.plans.back(), rig_.results.back(),
               [this] { return OneIn(8); });
    for (const ConstraintId id : masks_.known()) {
      EXPECT_FALSE(HasEnded(requests_[id])) << "rank 0 keeps constraint " << id;
    }
    steps_with_pins_ += rig_.stats().pinned_blocks > 0;
    if (rig_.model.Ran(rig_.plans.back(), kPoisonSeed)) {
      // Earlier steps end first.
      while (rig_.results.size() > 1) Commit();
      LoseWorkers();
    }
    return true;
  }

  void Commit() {
    const int64_t before = rig_.totals().generated_tokens;
    rig_.Commit();
    tokens_since_loss_ += rig_.totals().generated_tokens - before;
  }

  // Rank 0 says that a mask is ready only after the result that said it was
  // late.
  void DeliverMask() {
    uint64_t num_committed = std::numeric_limits<uint64_t>::max();
    for (const StepResult& result : rig_.results) {
      if (result.epoch == rig_.epoch)
        num_committed = std::min(num_committed, result.step);
    }
    if (const auto ready = masks_.TakeReady(num_committed)) {
      rig_.scheduler.NoteMaskReady(*ready);
      ++coverage_["late masks"];
    }
  }

  void CountDrafts() {
    coverage_["accepted drafts"] += rig_.model.accepted_drafts;
    coverage_["rejected drafts"] += rig_.model.rejected_drafts;
  }

  void LoseWorkers() {
    CountDrafts();
    rig_.NewEpoch();
    masks_ = {};
    tokens_since_loss_ = 0;
    const SchedulerStats stats = rig_.stats();
    EXPECT_EQ(stats.free_blocks, config_.limits.num_blocks);
  }

  // A new one, or part of an earlier request and its answer with a new end.
  std::vector<TokenId> RandomPrompt() {
    std::vector<TokenId> prompt;
    if (!requests_.empty() && !OneIn(3)) {
      const int last = static_cast<int>(requests_.size()) - 1;
      const TokenRequest& base = requests_[std::max(0, last - Between(0, 4))];
      const NewTokens& answer = rig_.Output(base.id).tokens;
      prompt = base.prompt;
      prompt.insert(prompt.end(), answer.begin(), answer.end());
      if (OneIn(2)) prompt.resize(Between(1, std::ssize(prompt)));
    }
    const int longest = config_.limits.max_length() - 1;
    // Of few tokens, so that equal blocks follow unequal ones.
    for (int more = Between(prompt.empty(), 1 + longest / Between(1, 8));
         more > 0; --more) {
      prompt.push_back(Between(0, 1));
    }
    prompt.resize(std::min<size_t>(prompt.size(), longest));
    return prompt;
  }

  void Arrive() {
    const SchedulerStats stats = rig_.stats();
    if (stats.running_sequences + stats.waiting_sequences > kMaxUnfinished) {
      return;
    }
    TokenRequest request{.id = requests_.size(),
                         .prompt = RandomPrompt(),
                         .num_choices = OneIn(4) ? Between(2, kMaxChoices) : 1,
                         .max_tokens = Between(1, 40),
                         .priority = Between(-2, 2)};
    SamplingParams& sampling = request.sampling;
    sampling.knobs.seed = OneIn(200) ? kPoisonSeed : Between(0, 3);
    sampling.logprobs = Between(kNoLogprobs, 0);
    sampling.prompt_logprobs = OneIn(6) ? 0 : kNoLogprobs;
    sampling.stop_tokens = {Between(0, 99), Between(0, 99)};
    if (OneIn(3)) sampling.constraint = AnyConstraint();
    request.client = {AnyTenant(), static_cast<ConnectionId>(Between(0, 2))};
    const int salt = OneIn(4) ? Between(1, 2) : 0;
    if (salt > 0) request.cache_salt = std::to_string(salt);
    // The fake model checks that no KV passes between unequal values of this.
    sampling.knobs.top_k = 3 * static_cast<int>(request.client.tenant) + salt;
    if (OneIn(4)) {
      request.session_id = AnySession();
      sessions_.emplace(request.client.tenant, request.session_id);
    }
    rig_.Add(request);
    num_sequences_ += request.num_choices;
    requests_.push_back(std::move(request));
  }

  // Ends one of the oldest requests, which are likely to be running.
  void EndOne() {
    RequestId id = Between(0, 2);
    while (rig_.Output(id).ending != Ending::kNone) ++id;
    if (id >= requests_.size()) return;
    if (OneIn(2)) {
      rig_.scheduler.Cancel(id);
    } else {
      rig_.scheduler.Stop(id, Between(0, 1));
    }
    interrupted_.insert(id);
    coverage_["endings with steps in flight"] += !rig_.results.empty();
  }

  void ReleaseSession() {
    const TenantId tenant = AnyTenant();
    const std::string id = AnySession();
    const bool may_exist = sessions_.erase({tenant, id}) > 0;
    EXPECT_TRUE(!rig_.scheduler.ReleaseSession(id, tenant) || may_exist)
        << "a tenant has released a session that it does not have";
  }

  void PauseOrResume() {
    if (!paused_.empty() && OneIn(2)) {
      rig_.scheduler.SetPaused(paused_.extract(paused_.begin()).value(), false);
    } else if (!requests_.empty()) {
      const RequestId id =
          std::max<int64_t>(0, std::ssize(requests_) - Between(1, 12));
      paused_.insert(id);
      rig_.scheduler.SetPaused(id, true);
      coverage_["pauses"] += rig_.Output(id).ending == Ending::kNone;
    }
  }

  bool HasEnded(const TokenRequest& request) {
    for (int choice = 0; choice < request.num_choices; ++choice) {
      if (rig_.Output(request.id, choice).ending == Ending::kNone) return false;
    }
    return true;
  }

  bool AllArePaused() {
    return std::ranges::all_of(requests_, [&](const TokenRequest& request) {
      return HasEnded(request) || paused_.contains(request.id) ||
             masks_.Owes(request.id);
    });
  }

  void Displace() {
    const RequestId id = requests_.size() - 1;
    if (!rig_.scheduler.Fail(id, Unavailable("displaced"))) return;
    displaced_.insert(id);
    ++coverage_["displaced requests"];
  }

  void Drain() {
    for (const RequestId id : std::exchange(paused_, {})) {
      rig_.scheduler.SetPaused(id, false);
    }
    for (int i = 0; i < 100'000 && !rig_.scheduler.idle() && !failed(); ++i) {
      if (!Plan() && !rig_.results.empty()) Commit();
      DeliverMask();
      CheckAccounts();
    }
    EXPECT_TRUE(rig_.scheduler.idle());
    rig_.scheduler.SetTime(now_ + config_.session_ttl_seconds);
    CheckAccounts();
    const SchedulerStats stats = rig_.stats();
    EXPECT_EQ(stats.sessions, 0);
    EXPECT_EQ(stats.free_blocks + stats.cached_blocks,
              config_.limits.num_blocks);
  }

  void CheckAccounts() {
    EXPECT_OK(rig_.scheduler.Audit());
    const SchedulerStats stats = rig_.stats();
    const Totals& totals = stats.totals;
    EXPECT_EQ(stats.running_sequences + stats.waiting_sequences +
                  totals.finished_sequences + totals.cancelled_sequences +
                  totals.failed_sequences,
              num_sequences_);
    EXPECT_LE(stats.running_requests, stats.running_sequences);
    EXPECT_LE(stats.waiting_requests, stats.waiting_sequences);
    EXPECT_LE(stats.pinned_blocks,
              config_.session_quota * config_.limits.num_blocks);
    EXPECT_LE(stats.active_blocks, stats.running_sequences * MaxHeld());
    EXPECT_TRUE(stats.active_fill >= 0 && stats.active_fill <= 1);
    const auto sum = [&](auto TenantStats::*figure) {
      int64_t total = 0;
      for (const TenantStats& tenant : stats.tenants) total += tenant.*figure;
      return total;
    };
    EXPECT_EQ(sum(&TenantStats::running_sequences), stats.running_sequences);
    EXPECT_EQ(sum(&TenantStats::waiting_sequences), stats.waiting_sequences);
    EXPECT_EQ(sum(&TenantStats::active_blocks), stats.active_blocks);
    EXPECT_EQ(sum(&TenantStats::pinned_blocks), stats.pinned_blocks);
    EXPECT_EQ(sum(&TenantStats::sessions), stats.sessions);
  }

  // The most blocks that one sequence holds between steps.
  int MaxHeld() const {
    const StepLimits& limits = config_.limits;
    const int undecided = kMaxStepsInFlight * limits.max_drafts;
    int blocks = 0;
    for (const CacheSpec& spec : limits.cache_groups) {
      const int tokens =
          spec.is_window() ? spec.window + undecided : limits.max_model_len;
      blocks += tokens / limits.block_size + 2;
    }
    return blocks;
  }

  void CheckPlan(const StepPlan& plan) const {
    std::set<SlotId> slots;
    int num_tokens = 0;
    for (const Chunk& chunk : plan.chunks) {
      EXPECT_TRUE(slots.insert(chunk.slot).second);
      EXPECT_LT(chunk.slot, config_.limits.max_seqs);
      EXPECT_GT(chunk.num_tokens, 0);
      num_tokens += chunk.num_tokens + chunk.num_drafts;
    }
    EXPECT_LE(num_tokens, config_.limits.max_batch_tokens);
  }

  void CheckChoice(const TokenRequest& request, int choice) {
    const int room = config_.limits.max_length() - std::ssize(request.prompt);
    NewTokens tokens =
        SoloTokens(request, std::min(request.max_tokens, room), choice);
    const std::vector<TokenId>& stops = request.sampling.stop_tokens;
    const auto stop = std::find_first_of(tokens.begin(), tokens.end(),
                                         stops.begin(), stops.end());
    const ChoiceOutput& output = rig_.Output(request.id, choice);
    if (output.ending == Ending::kCancelled ||
        output.ending == Ending::kStopped) {
      EXPECT_TRUE(interrupted_.contains(request.id));
      tokens.resize(output.tokens.size());
    } else if (request.sampling.knobs.seed == kPoisonSeed ||
               displaced_.contains(request.id)) {
      EXPECT_EQ(output.ending, Ending::kFailed);
      tokens.clear();
      coverage_["poison requests failed"] += !displaced_.contains(request.id);
    } else if (stop != tokens.end()) {
      EXPECT_EQ(output.ending, Ending::kStopToken);
      tokens.erase(stop + 1, tokens.end());
    } else {
      EXPECT_EQ(output.ending, Ending::kLength);
    }
    EXPECT_EQ(output.tokens, tokens);
    const int64_t short_room =
        config_.limits.short_rope_length - std::ssize(request.prompt);
    coverage_["changes of LongRoPE's factors"] +=
        short_room >= 0 && std::ssize(tokens) > short_room + 1;
    CheckLogprobs(request, choice, output);
  }

  static void CheckLogprobs(const TokenRequest& request, int choice,
                            const ChoiceOutput& output) {
    std::vector<PositionLogprobs> of_prompt;
    std::vector<PositionLogprobs> of_output;
    uint64_t prefix = Mix(0, request.prompt[0]);
    for (size_t i = 1; i < request.prompt.size(); ++i) {
      of_prompt.push_back(FakeLogprobs(prefix));
      prefix = Mix(prefix, request.prompt[i]);
    }
    for (const TokenId token : output.tokens) {
      of_output.push_back(FakeLogprobs(prefix));
      prefix = Mix(prefix, token);
    }
    if (request.sampling.prompt_logprobs == kNoLogprobs || choice > 0 ||
        output.tokens.empty()) {
      of_prompt.clear();
    }
    if (request.sampling.logprobs == kNoLogprobs) of_output.clear();
    EXPECT_EQ(output.prompt_logprobs, of_prompt);
    EXPECT_EQ(output.logprobs, of_output);
  }

  std::mt19937 random_;
  const SchedulerConfig config_;
  const int num_tenants_;
  Rig rig_;
  FakeMasks masks_;
  Coverage& coverage_;
  double now_ = 0;
  std::vector<TokenRequest> requests_;
  std::set<RequestId> interrupted_;
  std::set<RequestId> displaced_;
  std::set<RequestId> paused_;
  std::set<std::pair<TenantId, std::string>> sessions_;  // That may exist.
  int64_t num_sequences_ = 0;
  int64_t steps_with_pins_ = 0;
  int64_t tokens_since_loss_ = kMaxChoices;
  int losses_ = 0;
};

}  // namespace

std::vector<StepPlan> Simulate(uint32_t seed, Coverage* coverage) {
  return Simulation(seed, coverage).Run();
}

}  // namespace quire::scheduler
