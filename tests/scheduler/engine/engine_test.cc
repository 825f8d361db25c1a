#include "scheduler/engine/engine.h"

#include <array>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <string>
#include <vector>

#include "common/error_details.h"
#include "gtest/gtest.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/pool_size.h"
#include "tests/scheduler/engine/engine_fixture.h"

namespace quire::scheduler {
namespace {

namespace pb = worker_protocol;
using absl::StatusCode;
using JoiningTest = EngineFixture;
using ServingTest = EngineFixture;

void ExpectTurnedAway(FakeRank* rank, std::string_view words) {
  const absl::Status status = rank->AwaitClose();
  EXPECT_EQ(status.code(), StatusCode::kFailedPrecondition);
  EXPECT_TRUE(FailsWith(status, words));
}

absl::StatusOr<StepLimits> LimitsFor(const SchedulerFlags& flags) {
  std::vector<RankReport> reports;
  for (const auto& [per_block, limit, by_default] :
       {std::array{100, 9000, 5000}, {200, 8000, 6000}}) {
    RankReport& report = reports.emplace_back();
    EncodeLimits({.vocab_size = 100,
                  .max_model_len = 1000,
                  .cache_groups = {CacheSpec::Full(), CacheSpec::Window(64)}},
                 report.mutable_limits());
    report.set_kv_bytes_per_block(per_block);
    report.set_kv_bytes_limit(limit);
    report.set_kv_bytes_default(by_default);
  }
  return ChooseLimits(flags, reports);
}

TEST(PoolSizeTest, TakesBlocksThenMemoryThenTheSmallestDefault) {
  EXPECT_EQ(LimitsFor({.num_blocks = 40, .kv_memory = 1}).value().num_blocks,
            40);
  EXPECT_EQ(LimitsFor({.kv_memory = 1099}).value().num_blocks, 5);
  EXPECT_EQ(LimitsFor({}).value().num_blocks, 30);
  EXPECT_EQ(LimitsFor({}).value().num_groups(), 2);
}

TEST(PoolSizeTest, NamesTheFlagThatAsksForTooMuchOrTooLittle) {
  EXPECT_TRUE(FailsWith(LimitsFor({.num_blocks = 41}), "--num-blocks 41"));
  EXPECT_TRUE(FailsWith(LimitsFor({.num_blocks = 41}), "rank 1"));
  EXPECT_TRUE(FailsWith(LimitsFor({.num_blocks = 1}), "at least 2"));
  EXPECT_TRUE(FailsWith(LimitsFor({.kv_memory = 399}), "--kv-memory 399"));
  EXPECT_TRUE(FailsWith(LimitsFor({.kv_memory = INT64_MAX}), "--kv-memory"));
}

TEST_F(JoiningTest, RelaysRoundsOfOffersAndThenIsReady) {
  StartEngine();
  ranks[1] = Dial(JoinAs(1));
  const pb::Welcome welcome = ranks[1]->Receive(Message::kWelcome).welcome();
  EXPECT_EQ(welcome.num_ranks(), 2);
  EXPECT_EQ(welcome.limits().block_size(), 16);
  ranks[1]->SendLoaded(GoodLoaded());
  Load(0);
  for (const auto& rank : ranks) {
    EXPECT_EQ(rank->Receive(Message::kStartEpoch).start_epoch().num_blocks(),
              8);
  }
  for (const std::string& offer : {std::string(), std::string(5 << 20, 'x')}) {
    ranks[1]->SendOffer(offer);
    ranks[0]->SendOffer("zero");
    for (const auto& rank : ranks) {
      const pb::Offers offers = rank->Receive(Message::kOffers).offers();
      ASSERT_EQ(offers.data_size(), 2);
      EXPECT_EQ(offers.data(0), "zero");
      EXPECT_TRUE(offers.data(1) == offer);
    }
  }
  ranks[0]->SendReady();
  EXPECT_FALSE(engine->GetLimits());
  EXPECT_EQ(engine->Submit(MakeRequest(1, 3, 1)).code(),
            StatusCode::kUnavailable);
  ranks[1]->SendReady();
  Await([this] { return !Readiness().empty(); });
  const EngineStatus status = engine->GetStatus();
  EXPECT_TRUE(status.ready);
  EXPECT_EQ(status.collective, "shm");
  EXPECT_EQ(status.limits.max_length(), 128);
  EXPECT_EQ(status.stats.free_blocks, 8);
  EXPECT_TRUE(status.ranks[1].connected);
  EXPECT_EQ(status.ranks[1].device, "fake, kv f32");
}

TEST_F(JoiningTest, TurnsStrangersAwayAndServesOn) {
  StartServing();
  pb::Join join = JoinAs(0);
  join.set_protocol_version(kWorkerProtocolVersion + 1);
  ExpectTurnedAway(Dial(join).get(), "protocol version");
  ExpectTurnedAway(Dial(JoinAs(2)).get(), "--rank 2 is out of range");
  ExpectTurnedAway(Dial(JoinAs(-1)).get(), "--rank -1 is out of range");
  ASSERT_OK(engine->Submit(MakeRequest(1, 3, 1)));
  ServeSteps(1);
  EXPECT_EQ(AwaitEnding(1).ending, Ending::kLength);
  EXPECT_EQ(Readiness(), std::vector<bool>{true});
}

TEST_F(JoiningTest, TurnsAwayOtherWeightsThanTheFirstEpochs) {
  StartServing();
  const std::string identity = engine->GetStatus().model_identity;
  EXPECT_EQ(identity.size(), 32);
  ranks[1].reset();
  ranks[0]->AwaitClose().IgnoreError();
  pb::Loaded other = GoodLoaded();
  other.set_weights_hash("xyz");
  Load(0, other);
  ExpectTurnedAway(ranks[0].get(), "differ from those that this server");
  FormGroup();
  EXPECT_EQ(engine->GetStatus().model_identity, identity);
}

TEST_F(JoiningTest, AReplacementMayDialBeforeTheOldStreamHasClosed) {
  options.duplicate_rank_seconds = 60;
  StartEngine();
  Load(0);
  std::unique_ptr<FakeRank> old_stream = Dial(JoinAs(1));
  old_stream->Receive(Message::kWelcome);
  ranks[1] = Dial(JoinAs(1));
  old_stream->Receive(Message::kProbe);
  old_stream.reset();
  ranks[1]->Receive(Message::kWelcome);
  ranks[1]->SendLoaded(GoodLoaded());
  Connect();
  EXPECT_TRUE(engine->GetStatus().ready);
}

TEST_F(JoiningTest, ASecondWorkerIsTurnedAwayIfTheFirstLives) {
  // The first must answer in time, so a slow machine starts over with more.
  for (const double patience : {0.2, 2.0, 20.0}) {
    TearDown();
    std::vector<bool> readiness = Readiness();
    options.duplicate_rank_seconds = patience;
    StartServing();
    const Time earliest_deadline = SecondsFromNow(patience);
    const std::unique_ptr<FakeRank> second = Dial(JoinAs(1));
    ranks[1]->Receive(Message::kProbe);
    ranks[1]->SendAlive();
    // Once this shows in the status, the engine has had the answer too.
    pb::WorkerMessage memory;
    memory.mutable_memory()->set_free_bytes(77);
    ranks[1]->Send(memory);
    Await([&] {
      return engine->GetStatus().ranks[1].free_memory_bytes == 77 ||
             Clock::now() >= earliest_deadline;
    });
    if (Clock::now() >= earliest_deadline) continue;

    ExpectTurnedAway(second.get(), "--rank 1 is taken");
    readiness.push_back(true);
    EXPECT_EQ(Readiness(), readiness);
    return;
  }
  FAIL() << "the answer never came in time";
}

TEST_F(JoiningTest, ASecondWorkerDisplacesASilentOne) {
  options.duplicate_rank_seconds = 0.05;
  StartServing();
  std::unique_ptr<FakeRank> second = Dial(JoinAs(1));
  ExpectEpochToEnd("rank 1: it is silent");
  ranks[1] = std::move(second);
  ranks[1]->Receive(Message::kWelcome);
  ranks[1]->SendLoaded(GoodLoaded());
  Load(0);
  Connect();
}

TEST_F(JoiningTest, AWorkerThatDialsAgainIsNotItsOwnDuplicate) {
  options.duplicate_rank_seconds = 600;
  StartEngine();
  const pb::Join join = JoinAs(1);
  const std::unique_ptr<FakeRank> old_stream = Dial(join);
  old_stream->Receive(Message::kWelcome);
  Dial(join)->Receive(Message::kWelcome);
  EXPECT_TRUE(FailsWith(old_stream->AwaitClose(), "dialled again"));
}

TEST_F(JoiningTest, APeerWithoutTheSecretCannotDisturbTheGroup) {
  StartEngine();
  // It even knows the identity of the rank, which would end that one's stream.
  const pb::Join join = JoinAs(1);
  ranks[1] = Dial(join);
  ranks[1]->Receive(Message::kWelcome);
  for (const std::string secret : {"", "open", "open sesame!"}) {
    const absl::Status status = Dial(join, secret)->AwaitClose();
    EXPECT_EQ(status.code(), StatusCode::kUnauthenticated);
    EXPECT_TRUE(FailsWith(status, secret.empty() ? "no secret" : "wrong"));
  }
  ranks[1]->SendLoaded(GoodLoaded());
  Load(0);
  Connect();
}

TEST_F(JoiningTest, OnlyAPrivateSocketNeedsNoSecret) {
  unsetenv("QUIRE_WORKER_SECRET");
  options.flags.worker_secret_file = "";
  EXPECT_TRUE(FailsWith(Engine::Create(options, {}), "--worker-secret-file"));
  options.worker_listen = "unix:/tmp/quire-never-made";
  EXPECT_TRUE(FailsWith(Engine::Create(options, {}), "--worker-secret-file"));
  std::filesystem::create_directory_symlink("/tmp", folder.path() / "out");
  options.worker_listen =
      "unix:" + (folder.path() / "out/quire-never-made").string();
  EXPECT_TRUE(FailsWith(Engine::Create(options, {}), "--worker-secret-file"));

  options.worker_listen = "unix:" + (folder.path() / "s").string();
  StartEngine();
  Dial(JoinAs(0), "")->Receive(Message::kWelcome);
}

TEST_F(JoiningTest, RanksThatDisagreeAtStartUpAreFatal) {
  StartEngine();
  pb::Loaded other = GoodLoaded();
  other.set_number_types("kv bf16");
  Load(0);
  Load(1, other);
  for (const auto& rank : ranks) ExpectTurnedAway(rank.get(), "kv bf16");
  EXPECT_TRUE(FailsWith(FatalError(), "ranks disagree"));
}

TEST_F(JoiningTest, ALaterMisfitIsTurnedAwayAlone) {
  StartServing();
  ranks[1].reset();
  ExpectEpochToEnd("rank 1");
  pb::Loaded loaded = GoodLoaded();
  loaded.set_kv_bytes_limit(799);
  Load(1, loaded);
  ExpectTurnedAway(ranks[1].get(), "does not fit rank 1");
  loaded.mutable_limits()->set_vocab_size(7);
  Load(1, loaded);
  ExpectTurnedAway(ranks[1].get(), "vocabulary 7");
  loaded = GoodLoaded();
  loaded.set_device_kind("cuda");
  Load(1, loaded);
  ExpectTurnedAway(ranks[1].get(), "has device cuda");
  loaded.set_kv_bytes_per_block(0);
  Load(1, loaded);
  ExpectTurnedAway(ranks[1].get(), "unusable");
  FormGroup();
  EXPECT_OK(FatalError());
}

TEST_F(JoiningTest, AnAddressInUseIsAnError) {
  for (const std::string& address :
       {options.worker_listen, "unix:" + (folder.path() / "s").string()}) {
    options.worker_listen = address;
    StartEngine();
    options.worker_listen = engine->worker_address();
    EXPECT_TRUE(FailsWith(Engine::Create(options, {}), "in use"));
    FormGroup();
    TearDown();
  }
}

TEST_F(ServingTest, TheNextPlanReachesAWorkerBeforeItsCurrentStepEnds) {
  constexpr int kTokens = 6;
  StartServing();
  const TokenRequest request = MakeRequest(1, 5, kTokens);
  ASSERT_OK(engine->Submit(request));
  StepResult current = RunStep();
  for (int step = 1; step < kTokens; ++step) {
    const StepResult next = RunStep();
    ASSERT_EQ(next.step, current.step + 1);
    ranks[0]->SendResult(current);
    current = next;
  }
  ranks[0]->SendResult(current);
  EXPECT_EQ(AwaitEnding(1).tokens, SoloTokens(request, kTokens));
  const SchedulerStats stats = engine->GetStatus().stats;
  EXPECT_EQ(stats.totals.steps, kTokens);
  EXPECT_EQ(stats.active_blocks, 0);
}

TEST_F(ServingTest, RefusesARequestAsAWholeAndRegainsRoomAsOthersEnd) {
  options.flags.max_seqs = 1;
  options.flags.max_waiting = 2;
  StartServing();
  EXPECT_EQ(engine->Submit(MakeRequest(1, 200, 1)).code(),
            StatusCode::kInvalidArgument);
  TokenRequest pair = MakeRequest(2, 5, 50);
  pair.num_choices = 2;
  ASSERT_OK(engine->Submit(pair));
  pair.id = 3;
  EXPECT_EQ(engine->Submit(pair).code(), StatusCode::kResourceExhausted);
  engine->Stop(2, 1);
  EXPECT_EQ(AwaitEnding(2, 1).ending, Ending::kStopped);
  ASSERT_OK(engine->Submit(pair));
  engine->Cancel(3);
  engine->Cancel(2);
  EXPECT_EQ(AwaitEnding(2, 0).ending, Ending::kCancelled);
  const SchedulerStats stats = engine->GetStatus().stats;
  EXPECT_EQ(stats.totals.cancelled_sequences, 3);
  EXPECT_EQ(stats.active_blocks, 0);
}

TEST_F(ServingTest, ANewcomerDisplacesAWaitingRequest) {
  options.flags.max_seqs = 1;
  options.flags.max_waiting = 1;
  StartServing();
  ASSERT_OK(engine->Submit(MakeRequest(1, 5, 50)));
  ServeSteps(1);
  Await([this] { return !Output(1).tokens.empty(); });
  ASSERT_OK(engine->Submit(MakeRequest(2, 5, 50)));
  EXPECT_EQ(engine->CheckRoom({}, 1).code(), StatusCode::kResourceExhausted);

  TokenRequest light = MakeRequest(3, 5, 50);
  light.client.connection = 1;
  EXPECT_OK(engine->CheckRoom(light.client, 1));
  ASSERT_OK(engine->Submit(light));
  EXPECT_EQ(ReasonOf(AwaitEnding(2).error), reason::kOverloaded);
  EXPECT_EQ(Output(1).ending, Ending::kNone);
  EXPECT_EQ(Output(3).ending, Ending::kNone);
}

TEST_F(ServingTest, ARequestInItsFirstStepIsSparedAndKeepsItsRoom) {
  options.flags.max_seqs = 1;
  options.flags.max_waiting = 1;
  StartServing();
  TokenRequest pair = MakeRequest(2, 5, 50);
  pair.num_choices = 2;
  ASSERT_OK(engine->Submit(pair));
  Await([this] { return engine->GetStatus().stats.running_requests == 1; });
  TokenRequest light = MakeRequest(3, 5, 50);
  light.client.tenant = 1;
  ASSERT_OK(engine->Submit(light));
  Await([this] { return engine->GetStatus().stats.waiting_requests > 0; });
  EXPECT_EQ(Output(2).ending, Ending::kNone);
  EXPECT_TRUE(FailsWith(engine->CheckRoom({}, 1), "it has 3 of at most 2"));
}

TEST_F(ServingTest, APausedRequestSitsOutUntilItIsResumed) {
  StartServing();
  ASSERT_OK(engine->Submit(MakeRequest(1, 5, 10)));
  ServeSteps(1);
  engine->SetPaused(1, true);
  ASSERT_OK(engine->Submit(MakeRequest(2, 5, 60)));
  ServeSteps(20);
  EXPECT_EQ(Output(1).ending, Ending::kNone);
  engine->SetPaused(1, false);
  ServeSteps(20);
  EXPECT_EQ(AwaitEnding(1).ending, Ending::kLength);
}

TEST_F(ServingTest, ReportsStepsAndFreeMemory) {
  StartServing();
  ASSERT_OK(engine->Submit(MakeRequest(1, 5, 2)));
  StepResult prefill = RunStep();
  prefill.busy_micros = 250'000;
  ranks[0]->SendResult(prefill);
  ServeSteps(1);
  AwaitEnding(1);
  const std::vector<StepRecord> steps = Steps();
  ASSERT_EQ(steps.size(), 2);
  EXPECT_EQ(steps[0].num_tokens, 5);
  EXPECT_DOUBLE_EQ(steps[0].busy_seconds, 0.25);
  EXPECT_EQ(steps[1].step, 1);
  EXPECT_EQ(steps[1].num_tokens, 1);
  EXPECT_EQ(steps[1].token_budget, 512);
  EXPECT_LT(steps[1].submitted, steps[0].answered);

  pb::WorkerMessage memory;
  memory.mutable_memory()->set_free_bytes(77);
  ranks[1]->Send(memory);
  Await(
      [this] { return engine->GetStatus().ranks[1].free_memory_bytes == 77; });
}

TEST_F(ServingTest, ASessionEndsOnReleaseOrByItselfOnAnIdleEngine) {
  const auto pin = [this](RequestId id) {
    StartServing();
    TokenRequest request = MakeRequest(id, 40, 1);
    request.session_id = "s";
    request.client.tenant = 7;
    ASSERT_OK(engine->Submit(request));
    ServeSteps(1);
    AwaitEnding(request.id);
  };
  const auto release = [this](TenantId tenant = 7) {
    const auto existed = std::make_shared<std::promise<bool>>();
    engine->ReleaseSession(tenant, "s",
                           [existed](bool yes) { existed->set_value(yes); });
    return existed->get_future().get();
  };
  pin(1);
  EXPECT_GT(engine->GetStatus().stats.pinned_blocks, 0);
  EXPECT_FALSE(release(8));
  EXPECT_TRUE(release());
  EXPECT_EQ(engine->GetStatus().stats.pinned_blocks, 0);
  EXPECT_FALSE(release());
  engine->Shutdown();
  EXPECT_FALSE(release());

  options.flags.session_ttl_seconds = 0.2;
  pin(2);
  Await([this] { return engine->GetStatus().stats.sessions == 0; });
}

TEST_F(ServingTest, ShutdownFailsRequestsAndTellsWorkersToExit) {
  StartServing();
  ASSERT_OK(engine->Submit(MakeRequest(1, 5, 50)));
  engine->Shutdown();
  EXPECT_EQ(Output(1).error.code(), StatusCode::kUnavailable);
  EXPECT_EQ(engine->Submit(MakeRequest(2, 5, 50)).code(),
            StatusCode::kUnavailable);
  EXPECT_EQ(Readiness(), (std::vector<bool>{true, false}));
  for (const auto& rank : ranks) EXPECT_OK(rank->AwaitClose());
}

}  // namespace
}  // namespace quire::scheduler
