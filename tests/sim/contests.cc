// Clients that compete, in contests whose fair outcome is known.

#include <algorithm>
#include <array>
#include <optional>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "tests/sim/crowd.h"
#include "tests/sim/simulation.h"

namespace quire::scheduler {
namespace {

constexpr int kBlock = 4;
constexpr int kAmple = 4096;  // Blocks.
constexpr ClientId kHeavy = {1, 1};

class Contest {
 public:
  Contest(uint32_t seed, Coverage* coverage)
      : random_(seed), coverage_(*coverage) {}

  std::vector<StepPlan> Run() && {
    using Kind = std::pair<const char*, void (Contest::*)()>;
    static constexpr std::array<Kind, 11> kKinds = {
        {{"slots", &Contest::ShareSlots},
         {"the budget", &Contest::ShareBudget},
         {"the pool", &Contest::SharePool},
         {"sessions", &Contest::ShareSessions},
         {"a light client and a heavy one", &Contest::LightBesideHeavy},
         {"a light client and an idle one", &Contest::LightBesideIdle},
         {"a large prompt and small ones", &Contest::LargeAmongSmall},
         {"light clients and a blocked prompt", &Contest::LightBesideBlocked},
         {"equals", &Contest::Equals},
         {"priorities", &Contest::Priorities},
         {"a request that crashes workers", &Contest::Crashes}}};
    const auto& [name, play] = kKinds[Between(0, kKinds.size() - 1)];
    SCOPED_TRACE(name);
    config_ = {.limits = {.vocab_size = kFakeVocabSize,
                          .max_model_len = 1000,
                          .max_seqs = Between(2, 12),
                          .max_batch_tokens = Between(24, 48),
                          .block_size = kBlock,
                          .num_blocks = kAmple},
               .admission_margin = kBlock};
    policy_ = kPolicies[Between(0, 2)];
    (this->*play)();
    crowd_->Drain();
    const Totals totals = crowd_->rig().totals();
    coverage_["steps"] += totals.steps;
    coverage_["preemptions"] += totals.preemptions;
    ++coverage_[std::string("contests of ") + name];
    return std::move(crowd_->rig().plans);
  }

 private:
  static bool failed() { return testing::Test::HasFailure(); }

  int Between(int low, int high) {
    return low + static_cast<int>(random_() % (high - low + 1));
  }
  bool OneIn(int n) { return Between(1, n) == 1; }
  StepLimits& limits() { return config_.limits; }
  int PoolTokens() { return limits().num_blocks * kBlock; }
  ClientId Stranger() { return {OneIn(2) ? 1U : 2U, ++last_connection_}; }

  Crowd& Open() { return crowd_.emplace(config_, policy_); }

  // Each tenant has a priority of its own, which must gain it nothing.
  RequestId Send(ClientId client, int prompt_length, int max_tokens,
                 int num_choices = 1, const std::string& session = "") {
    TokenRequest request =
        crowd_->Draft(client, prompt_length, max_tokens, num_choices);
    request.priority = 100 * static_cast<int32_t>(client.tenant);
    request.session_id = session;
    return crowd_->Send(std::move(request));
  }

  void Steps(int count) {
    for (int i = 0; i < count && !failed(); ++i) crowd_->Step();
  }

  void CancelAll() {
    while (!crowd_->open().empty()) crowd_->Cancel(crowd_->open().back());
  }

  void ExpectPromptService(ClientId client) {
    const RequestId id = Send(client, Between(1, 4), Between(1, 4));
    for (int i = 0; i < kPatience && !crowd_->visit(id).first_token_in; ++i) {
      crowd_->Step();
    }
    EXPECT_TRUE(crowd_->visit(id).first_token_in) << "a light request waits";
    while (!crowd_->ended(id) && !failed()) crowd_->Step();
  }

  // The crowd's model does the checking.
  void ShareSlots() {
    Crowd& crowd = Open();
    crowd.WatchSlots();
    const int num_tenants = Between(1, 3);
    const int num_connections = Between(1, 3);
    for (int i = 0; i < 300 && !failed(); ++i) {
      if (OneIn(8) && crowd.open().size() < 10) {
        const ClientId client = {static_cast<TenantId>(Between(1, num_tenants)),
                                 ConnectionId{1} * Between(1, num_connections)};
        Send(client, Between(1, 8), Between(1, 90),
             OneIn(3) ? Between(2, 2 * limits().max_seqs) : 1);
      }
      if (OneIn(20) && !crowd.open().empty()) {
        const RequestId id = crowd.open()[random_() % crowd.open().size()];
        crowd.SetPaused(id, !crowd.visit(id).paused);
      }
      crowd.Step();
    }
    CancelAll();
  }

  // One tenant has a long prompt, and the other two, on two connections.
  void ShareBudget() {
    limits().max_seqs = Between(3, 12);
    limits().max_batch_tokens = 4 * Between(2, 6);
    Crowd& crowd = Open();
    const RequestId first = Send({1, 1}, 900, 1);
    Steps(Between(0, 3));
    const std::array ids = {first, Send({1, 2}, 300, 1), Send({2, 3}, 900, 1)};
    Steps(4);
    std::array<int64_t, 3> tokens = {};
    for (int i = 0; i < 3; ++i) tokens[i] -= crowd.visit(ids[i]).planned_tokens;
    constexpr int kSteps = 8;
    Steps(kSteps);
    for (int i = 0; i < 3; ++i) tokens[i] += crowd.visit(ids[i]).planned_tokens;
    const int quarter = kSteps * limits().max_batch_tokens / 4;
    EXPECT_EQ(tokens, (std::array<int64_t, 3>{quarter, quarter, 2 * quarter}));
    CancelAll();
  }

  // Two tenants want more than the pool, the later one in larger pieces.
  void SharePool() {
    limits().max_seqs = 64;
    limits().max_batch_tokens = 96;
    limits().num_blocks = Between(150, 200);
    Crowd& crowd = Open();
    for (int i = 0; i < 50; ++i) Send({1, 1}, 12, 60);
    Steps(Between(5, 15));
    for (int i = 0; i < 20; ++i) Send({2, 2}, 40, 60);
    Steps(kPatience);
    constexpr int kLargest = 100 / kBlock;
    // Until just before the first sequences end.
    while (crowd.step() < 58 && !failed()) {
      for (const TenantStats& tenant : crowd.rig().stats().tenants) {
        EXPECT_GE(tenant.active_blocks, limits().num_blocks / 2 - 2 * kLargest);
      }
      crowd.Step();
    }
    EXPECT_LE(crowd.rig().totals().preemptions, 2 * 70);
    CancelAll();
  }

  void ShareSessions() {
    limits().num_blocks = 8 * Between(4, 8);
    config_.max_sessions = 2 * Between(2, 4);
    Crowd& crowd = Open();
    const auto flood = [&] {
      for (int i = 0; i < 12; ++i) {
        Send(kHeavy, 8 * kBlock + 1, 1, 1, std::to_string(random_()));
        crowd.Drain();
      }
    };
    flood();
    const int num_sessions = config_.max_sessions / 2;
    for (int i = 0; i < num_sessions; ++i) {
      Send({2, 2}, 2 * kBlock + 1, 1, 1, std::to_string(i));
      crowd.Drain();
    }
    flood();
    const TenantStats light = crowd.rig().stats().tenants[1];
    EXPECT_EQ(light.sessions, num_sessions);
    EXPECT_GE(light.pinned_blocks,
              std::min(2 * num_sessions, limits().num_blocks / 4 - 1));
  }

  void LightBesideHeavy() {
    limits().max_batch_tokens = Between(4, 32);
    limits().num_blocks = OneIn(2) ? 200 : Between(40, 100);
    const int kind = Between(0, 3);
    Open();
    if (kind == 0) {
      for (int i = 0; i < 2; ++i) Send(kHeavy, Between(1, 40), 100, 128);
    } else if (kind == 1) {
      for (int i = 0; i < 200; ++i) Send(kHeavy, Between(1, 60), 100);
    } else {
      const int answer = kind == 2 ? kBlock : Between(1, PoolTokens() / 2);
      for (int i = 0; i < 3; ++i) Send(kHeavy, PoolTokens() - answer, answer);
    }
    for (int i = 0; i < 5 && !failed(); ++i) {
      Steps(Between(0, 30));
      // On the same connection it is one of three requests.
      const bool three_fit =
          limits().max_seqs > 2 && limits().num_blocks == 200;
      ExpectPromptService(kind == 0 && three_fit ? kHeavy : Stranger());
    }
    CancelAll();
  }

  // Pins or a slow reader hold what a large prompt needs.
  void LightBesideIdle() {
    limits().num_blocks = Between(60, 100);
    limits().max_batch_tokens = 48;
    Crowd& crowd = Open();
    if (OneIn(2)) {
      Send(kHeavy, PoolTokens() / 2, 1, 1, "idle");
      crowd.Drain();
    } else {
      const RequestId slow = Send(kHeavy, PoolTokens() / 2, 100);
      Steps(Between(6, 10));
      crowd.SetPaused(slow, true);
      Steps(3);
      EXPECT_GE(crowd.rig().stats().active_blocks, limits().num_blocks / 2);
    }
    Send(Stranger(), 1, 60);
    Steps(1);
    const RequestId large = Send(Stranger(), PoolTokens() * 6 / 10, 1);
    Steps(kPatience);
    EXPECT_TRUE(crowd.ended(large));
    ExpectPromptService(Stranger());
  }

  // Small requests never stop coming, and there are always some running.
  void LargeAmongSmall() {
    limits().max_seqs = 12;
    limits().num_blocks = Between(60, 100);
    config_.prefix_cache = !OneIn(3);
    Crowd& crowd = Open();
    const bool one_client = OneIn(3);
    const auto client = [&] { return one_client ? kHeavy : Stranger(); };
    const RequestId older = Send(client(), PoolTokens() / 3, 40);
    Steps(5);
    constexpr int kAnswer = 30;
    const RequestId large =
        Send(client(), PoolTokens() - kAnswer - Between(0, 30), kAnswer);
    Steps(1);
    const RequestId passer = Send(client(), 2, 2);
    Steps(kPatience);
    EXPECT_TRUE(crowd.ended(passer) && !crowd.ended(older));
    for (int i = 0; i < 900 && !crowd.ended(large) && !failed(); ++i) {
      if (crowd.open().size() < 6) Send(client(), 2, Between(10, 25));
      crowd.Step();
    }
    EXPECT_TRUE(crowd.ended(large)) << "it starves";
  }

  // A prompt needs the whole pool, and so waits for a long answer to end.
  void LightBesideBlocked() {
    limits().max_seqs = 12;
    limits().num_blocks = Between(150, 200);
    limits().max_batch_tokens = 200;
    config_.prefix_cache = !OneIn(3);
    Crowd& crowd = Open();
    const RequestId older = Send(Stranger(), 1, 250);
    Steps(2);
    const RequestId large = Send({3, 1}, PoolTokens() - 1, 1);
    Steps(1);
    for (int i = 0; i < 20 && !failed(); ++i) ExpectPromptService(Stranger());
    const RequestId late = Send(Stranger(), 1, 500);
    while (!crowd.ended(older) && !failed()) ExpectPromptService(Stranger());
    EXPECT_TRUE(crowd.visit(late).first_token_in);
    Steps(kPatience);
    EXPECT_GT(crowd.visit(large).planned_tokens, 0) << "a latecomer blocks it";
  }

  // More of them than there are slots. They queue, and start in order.
  void Equals() {
    const bool tight = OneIn(2);
    if (tight) limits().num_blocks = Between(20, 60);
    Crowd& crowd = Open();
    const int count = 3 * limits().max_seqs;
    const int spread = Between(0, 2);
    for (int i = 0; i < count; ++i) {
      const uint64_t own = i + 1;
      crowd.Send(crowd.Draft({spread == 2 ? own : 1, spread > 0 ? own : 1}, 16,
                             Between(30, 40)));
    }
    crowd.Drain();
    EXPECT_LE(crowd.rig().totals().preemptions, tight ? 2 * count : 0);
    for (int id = 1; id < count && !tight; ++id) {
      EXPECT_LE(crowd.visit(id - 1).first_token_in,
                crowd.visit(id).first_token_in);
    }
  }

  // An urgent request passes its tenant's others, on any connection, but not an
  // earlier one of another tenant.
  void Priorities() {
    policy_ = "priority";
    limits().max_seqs = 1;
    Crowd& crowd = Open();
    const auto send = [&](ClientId client, int priority) {
      TokenRequest request = crowd.Draft(client, 4, 4);
      request.priority = priority;
      return crowd.Send(std::move(request));
    };
    const RequestId foreign = send({2, 9}, 50);
    const RequestId lazy = send({1, 1}, 0);
    const RequestId urgent = send({1, OneIn(2) ? 1U : 2U}, -Between(1, 9));
    crowd.Drain();
    EXPECT_LT(crowd.visit(foreign).first_token_in,
              crowd.visit(urgent).first_token_in);
    EXPECT_LT(crowd.visit(urgent).first_token_in,
              crowd.visit(lazy).first_token_in);
  }

  // The workers crash after every few of its steps.
  void Crashes() {
    limits().max_seqs = Between(8, 12);
    Crowd& crowd = Open();
    for (int i = Between(0, 3); i > 0; --i) Send(Stranger(), 4, 400);
    Steps(Between(0, 5));
    const int num_choices = Between(1, 4);
    const RequestId culprit =
        crowd.Send(crowd.Draft(kHeavy, 4, 900, num_choices), /*may_fail=*/true);
    const int period = Between(3, 10);
    int crashes = 0;
    for (int steps = 0; !crowd.ended(culprit) && crashes < 20 && !failed();) {
      const int64_t before = crowd.visit(culprit).planned_tokens;
      crowd.Step();
      if (crowd.visit(culprit).planned_tokens == before) continue;
      if (++steps % period != 0) continue;
      crowd.LoseWorkers();
      ++crashes;
    }
    EXPECT_EQ(crowd.rig().Output(culprit).ending, Ending::kFailed);

    // Whereas one may live through any number of crashes that are far apart.
    CancelAll();
    if (!OneIn(8)) return;
    const RequestId innocent = Send(kHeavy, 1, 998);
    for (int i = 0; i < 7 && !failed(); ++i) {
      Steps(kStepsToAcquit + 1);
      for (int burst = 0; burst < 2; ++burst) {
        crowd.LoseWorkers();
        Steps(2);
      }
    }
    crowd.Cancel(innocent);
  }

  std::mt19937 random_;
  Coverage& coverage_;
  SchedulerConfig config_;
  const char* policy_ = nullptr;
  std::optional<Crowd> crowd_;
  ConnectionId last_connection_ = 1;
};

}  // namespace

std::vector<StepPlan> SimulateContest(uint32_t seed, Coverage* coverage) {
  return Contest(seed, coverage).Run();
}

}  // namespace quire::scheduler
