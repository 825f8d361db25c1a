#include "scheduler/api/request_path.h"

#include <cmath>
#include <future>
#include <numeric>

#include "tests/scheduler/api/api_fixture.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire::scheduler {
namespace {

using Ids = std::vector<TokenId>;

absl::StatusOr<GenerationDefaults> LoadDefaults(
    const std::optional<std::string>& generation_config) {
  const TempFolder folder;
  folder.Write("config.json", R"({"eos_token_id": 5})");
  if (generation_config) {
    folder.Write("generation_config.json", *generation_config);
  }
  QUIRE_ASSIGN_OR_RETURN(const auto files, ModelFiles::Open(folder.path()));
  return GenerationDefaults::Load(*files);
}

absl::StatusOr<TokenRequest> Resolve(const SamplingOptions& options,
                                     const GenerationDefaults& defaults = {}) {
  QUIRE_ASSIGN_OR_RETURN(TokenRequest request,
                         ResolveOptions(options, defaults, /*vocab_size=*/320,
                                        /*fresh_seed=*/9));
  ApplyDefaultLengths(options, defaults, request);
  return request;
}

TEST(SamplingOptionsTest, TakesUnsetFieldsFromTheModelAndKeepsZeros) {
  ASSERT_OK_AND_ASSIGN(const auto defaults, LoadDefaults(R"({"temperature": 0.5,
      "top_k": 20, "top_p": 0.25, "min_p": 0.125, "repetition_penalty": 1.5,
      "max_new_tokens": 30})"));
  ASSERT_OK_AND_ASSIGN(const TokenRequest unset, Resolve({}, defaults));
  EXPECT_EQ(unset.sampling.knobs, (SamplingKnobs{.repetition_penalty = 1.5,
                                                 .temperature = 0.5,
                                                 .top_k = 20,
                                                 .top_p = 0.25,
                                                 .min_p = 0.125,
                                                 .seed = 9}));
  EXPECT_EQ(unset.max_tokens, 30);
  EXPECT_EQ(Resolve({.min_tokens = 40}, defaults)->max_tokens, 40);

  ASSERT_OK_AND_ASSIGN(
      const TokenRequest zeros,
      Resolve(
          {.temperature = 0, .seed = 0, .top_k = -1, .top_p = 0, .min_p = 0},
          defaults));
  EXPECT_EQ(
      zeros.sampling.knobs,
      (SamplingKnobs{.repetition_penalty = 1.5, .temperature = 0, .top_p = 0}));
}

TEST(SamplingOptionsTest, OnlyAnExplicitDoSampleFalseMakesTheDefaultGreedy) {
  for (const auto& [file, temperature] :
       {std::pair(R"({"do_sample": false, "temperature": 0.5})", 0),
        std::pair(R"({"do_sample": false, "temperature": -1})", 0),
        std::pair("{}", 1)}) {
    ASSERT_OK_AND_ASSIGN(const auto defaults, LoadDefaults(file));
    EXPECT_EQ(Resolve({}, defaults)->sampling.knobs.temperature, temperature);
  }
}

TEST(SamplingOptionsTest, JoinsEndOfSequenceIdsToStopTokens) {
  EXPECT_EQ(LoadDefaults(std::nullopt)->eos_tokens, Ids{5});
  EXPECT_EQ(LoadDefaults(R"({"eos_token_id": null})")->eos_tokens, Ids{5});
  ASSERT_OK_AND_ASSIGN(const auto defaults,
                       LoadDefaults(R"({"eos_token_id": [7, 2, 5000]})"));
  EXPECT_EQ(Resolve({.stop_token_ids = {7, 3}}, defaults)->sampling.stop_tokens,
            (Ids{2, 3, 7}));
  EXPECT_EQ(Resolve({.stop_token_ids = {3}, .ignore_eos = true}, defaults)
                ->sampling.stop_tokens,
            Ids{3});
}

TEST(SamplingOptionsTest, NamesABadDefaultAndItsFile) {
  EXPECT_TRUE(FailsWith(LoadDefaults(R"({"top_p": 2})"),
                        "generation_config.json: top_p is 2"));
  EXPECT_TRUE(FailsWith(LoadDefaults(R"({"eos_token_id": "x"})"),
                        "generation_config.json: eos_token_id"));
}

TEST(SamplingOptionsTest, RefusesEachBadFieldByName) {
  const std::pair<SamplingOptions, const char*> cases[] = {
      {{.max_tokens = 0}, "max_tokens is 0"},
      {{.max_tokens = -1, .prompt_logprobs = 0}, "max_tokens is -1"},
      {{.max_tokens = 0, .min_tokens = 1, .prompt_logprobs = 0},
       "min_tokens is 1"},
      {{.temperature = -1}, "temperature is -1"},
      {{.temperature = NAN}, "temperature is nan"},
      {{.temperature = INFINITY}, "temperature is inf"},
      {{.top_k = -2}, "top_k is -2"},
      {{.top_p = 1.5}, "top_p is 1.5"},
      {{.min_p = NAN}, "min_p is nan"},
      {{.repetition_penalty = 0}, "repetition_penalty is 0"},
      {{.repetition_penalty = NAN}, "repetition_penalty is nan"},
      {{.presence_penalty = 3}, "presence_penalty is 3"},
      {{.frequency_penalty = -3}, "frequency_penalty is -3"},
      {{.logit_bias = {{320, 1}}}, "logit_bias has token id 320"},
      {{.logit_bias = {{1, NAN}}}, "logit_bias is nan"},
      {{.logit_bias = {{1, 1}, {1, 2}}}, "logit_bias has token id 1 twice"},
      {{.logit_bias = std::vector<LogitBias>(65537)}, "logit_bias has 65537"},
      {{.n = 0}, "n is 0"},
      {{.n = 129}, "n is 129"},
      {{.min_tokens = -1}, "min_tokens is -1"},
      {{.max_tokens = 2, .min_tokens = 3}, "min_tokens is 3"},
      {{.stop = {""}}, "stop has a string of 0 bytes"},
      {{.stop = {std::string(1025, 'x')}}, "stop has a string of 1025"},
      {{.stop = {"\xff"}}, "stop: invalid UTF-8"},
      {{.stop = std::vector<std::string>(65, "x")}, "stop has 65 entries"},
      {{.stop_token_ids = {-1}}, "stop_token_ids has token id -1"},
      {{.stop_token_ids = Ids(1025)}, "stop_token_ids has 1025"},
      {{.logprobs = 21}, "logprobs is 21"},
      {{.prompt_logprobs = -1}, "prompt_logprobs is -1"}};
  for (const auto& [options, words] : cases) {
    EXPECT_TRUE(FailsWith(Resolve(options), words)) << words;
  }
}

class RequestPathTest : public ApiFixture {
 protected:
  ~RequestPathTest() override { path_.Shutdown(); }

  RequestId Send(GenerationRequest request) {
    return path_.Generate(
        NewCaller(), std::move(request),
        [this](absl::StatusOr<Reply> piece) { pieces_.Put(std::move(piece)); });
  }

  RequestId Start(SamplingOptions options, bool stream = false) {
    Send({Ids{kBos, kGood}, std::move(options), stream});
    return engine_.submitted.Take().id;
  }

  absl::StatusOr<std::string> Detokenize(Ids tokens) {
    Mailbox<absl::StatusOr<std::string>> text;
    path_.Detokenize(NewCaller(), std::move(tokens), false,
                     [&text](auto result) { text.Put(std::move(result)); });
    return text.Take();
  }

  // Keeps the thread for inputs of this size busy until the result goes.
  std::promise<void> Occupy(size_t input_bytes) {
    std::promise<void> release;
    path_.Tokenize(NewCaller(), std::string(input_bytes, 'a'), true,
                   [released = release.get_future().share()](const auto&) {
                     released.wait();
                   });
    return release;
  }

  Mailbox<absl::StatusOr<Reply>> pieces_;
};

TEST_F(RequestPathTest, TokenizesThePromptAndSeedsEachRequestAnew) {
  Send({"hi"});
  Send({"hi"});
  const TokenRequest first = engine_.submitted.Take();
  EXPECT_EQ(first.prompt, (Ids{kBos, 'h', 'i'}));
  EXPECT_NE(first.sampling.knobs.seed,
            engine_.submitted.Take().sampling.knobs.seed);
}

TEST_F(RequestPathTest, EndsAtAStopStringHoweverLateTheEngineHears) {
  const RequestId id = Start({.n = 2, .stop = {"END"}});
  for (const TokenId token : Ids{kAE, 'N', kDB, 'x'}) Emit(id, {token});
  EXPECT_EQ(engine_.stopped.Take(), 0);
  Emit(id, {'y'}, Ending::kLength);
  Emit(id, {kAE, 'N', kDB, 'x'}, Ending::kLength, /*choice=*/1);

  ASSERT_OK_AND_ASSIGN(const Reply reply, pieces_.Take());
  ASSERT_EQ(reply.choices.size(), 2);
  for (const ReplyChoice& choice : reply.choices) {
    EXPECT_EQ(choice.text, "a ");
    EXPECT_EQ(choice.tokens.ids, (Ids{kAE, 'N', kDB}));
    EXPECT_EQ(choice.finish_reason, FinishReason::kStop);
  }
  EXPECT_EQ(reply.usage->prompt_tokens, 2);
  EXPECT_EQ(reply.usage->completion_tokens, 6);
}

TEST_F(RequestPathTest, FlushesHeldTextAndLeavesOutTheStopToken) {
  const RequestId id = Start({.stop = {"END"}, .stop_token_ids = {'D'}});
  Emit(id, {kAE, 'N', 'D'}, Ending::kStopToken);
  const ReplyChoice choice = pieces_.Take()->choices.at(0);
  EXPECT_EQ(choice.text, "a EN");
  EXPECT_EQ(choice.tokens.ids, (Ids{kAE, 'N', 'D'}));
  EXPECT_EQ(choice.finish_reason, FinishReason::kStop);
}

TEST_F(RequestPathTest, PassesOverStopStringsBeforeMinTokens) {
  Emit(Start({.min_tokens = 4, .stop = {"."}}), {'a', '.', '.', '.', 'b'});
  EXPECT_EQ(pieces_.Take()->choices.at(0).text, "a..");
}

TEST_F(RequestPathTest, StreamsPiecesThatJoinIntoTheWholeReply) {
  const RequestId id = Start({}, /*stream=*/true);
  Emit(id, {kMorning});
  Emit(id, {0xF0});
  Emit(id, {0x9F}, Ending::kLength);
  ASSERT_OK_AND_ASSIGN(Reply reply, pieces_.Take());
  EXPECT_EQ(reply.choices.at(0).text, " morning");
  reply.Append(*pieces_.Take());
  EXPECT_FALSE(reply.usage.has_value());
  EXPECT_EQ(reply.choices.at(0).finish_reason, FinishReason::kNone);
  reply.Append(*pieces_.Take());
  EXPECT_EQ(reply.choices.at(0).text, " morning\uFFFD");
  EXPECT_EQ(reply.choices.at(0).finish_reason, FinishReason::kLength);
  EXPECT_EQ(reply.usage->completion_tokens, 3);
}

TEST_F(RequestPathTest, PairsLogprobsWithTheirTokens) {
  const RequestId id =
      Start({.stop = {"b"}, .logprobs = 0, .prompt_logprobs = 0});
  path_.Deliver({{.request = id,
                  .tokens = {'a', 'b', 'c'},
                  .logprobs = {{-1}, {-2}, {-3}},
                  .prompt_logprobs = {{-4}}}});
  ASSERT_OK_AND_ASSIGN(const Reply reply, pieces_.Take());
  EXPECT_EQ(reply.prompt.ids, Ids{kGood});
  EXPECT_EQ(reply.prompt.logprobs.at(0).logprob, -4);
  EXPECT_EQ(reply.choices.at(0).tokens.logprobs,
            (std::vector<PositionLogprobs>{{-1}, {-2}}));
}

TEST_F(RequestPathTest, OneFailedChoiceEndsItsRequestAlone) {
  const RequestId failing = Start({.n = 2}, /*stream=*/true);
  const RequestId other = Start({});
  path_.Deliver(
      {{.request = failing, .tokens = {'a'}},
       {.request = failing,
        .choice = 1,
        .ending = Ending::kFailed,
        .error = Internal("not finite")},
       {.request = other, .tokens = {'b'}, .ending = Ending::kLength}});
  EXPECT_TRUE(FailsWith(pieces_.Take(), "not finite"));
  EXPECT_EQ(engine_.cancelled.Take(), failing);
  EXPECT_EQ(pieces_.Take()->choices[0].text, "b");
}

TEST_F(RequestPathTest, NeverSubmitsARequestCancelledWhileItWaits) {
  std::promise<void> release = Occupy(1);
  path_.Cancel(Send({"first"}));
  const RequestId second = Send({"second"});
  release.set_value();
  EXPECT_EQ(engine_.submitted.Take().id, second);
}

TEST_F(RequestPathTest, CountsAllowedTokensWhileAGrammarWaits) {
  const auto regex = [](const char* pattern) {
    return std::make_shared<const OutputShape>(
        OutputShape{OutputShape::Regex{pattern}, "regex"});
  };
  // This request's refusal keeps the compiler's thread.
  std::promise<void> release;
  Mailbox<bool> done;
  path_.Generate(NewCaller(), {.prompt = "a", .shape = regex("(")},
                 [&done, released = release.get_future().share()](const auto&) {
                   done.Put(true);
                   released.wait();
                 });
  done.Take();
  Ids allowed(1 << 14);
  std::iota(allowed.begin(), allowed.end(), 0);
  engine_.limits->vocab_size = static_cast<int32_t>(allowed.size());
  const RequestId id = Send({.prompt = "a",
                             .sampling = {.allowed_token_ids = allowed},
                             .shape = regex("a")});
  // This has its turn once the request has left the input thread.
  EXPECT_TRUE(Detokenize({}).ok());
  const auto bytes = static_cast<int64_t>(allowed.size() * sizeof(TokenId));
  EXPECT_GT(budget_.used(), bytes);
  path_.Cancel(id);
  EXPECT_LT(budget_.used(), bytes);
  release.set_value();
  path_.Shutdown();
  EXPECT_TRUE(engine_.submitted.empty());
}

TEST_F(RequestPathTest, ServesShortPromptsWhileAHugeOneIsTokenized) {
  const std::promise<void> release = Occupy(200'000);
  Emit(Start({}), {'a'}, Ending::kLength);
  EXPECT_OK(pieces_.Take());
}

TEST_F(RequestPathTest, ReportsBadPrompts) {
  Send({"\xff"});
  EXPECT_TRUE(FailsWith(pieces_.Take(), "prompt: invalid UTF-8"));
  Send({Ids{320}});
  EXPECT_TRUE(FailsWith(pieces_.Take(), "token id 320"));
}

TEST_F(RequestPathTest, DetokenizesAnyIdOfTheModel) {
  EXPECT_EQ(Detokenize({kGood, 310, kMorning}).value(), "Good morning");
  EXPECT_TRUE(FailsWith(Detokenize({320}), "token_ids has token id 320"));
  EXPECT_TRUE(FailsWith(Detokenize({-1}), "token_ids has token id -1"));
}

TEST_F(RequestPathTest, IsUnavailableBeforeTheEngineIsReady) {
  engine_.limits.reset();
  Send({"hi"});
  EXPECT_TRUE(absl::IsUnavailable(pieces_.Take().status()));
  EXPECT_EQ(Detokenize({kGood}).value(), "Good");
  EXPECT_TRUE(absl::IsUnavailable(Detokenize({310}).status()));
}

TEST_F(RequestPathTest, ShutdownFailsOpenAndLaterRequests) {
  Start({});
  path_.Shutdown();
  EXPECT_TRUE(absl::IsUnavailable(pieces_.Take().status()));
  Send({"hi"});
  EXPECT_TRUE(absl::IsUnavailable(pieces_.Take().status()));
  EXPECT_TRUE(pieces_.empty());
}

TEST_F(RequestPathTest, KeepsAStopStringIfAskedTo) {
  const SamplingOptions options = {.stop = {"END"},
                                   .include_stop_str_in_output = true};
  Emit(Start(options), {kAE, 'N', kDB, 'x'});
  EXPECT_EQ(pieces_.Take()->choices.at(0).text, "a END");
  Emit(Start(options), {kAE, 'N'}, Ending::kLength);
  EXPECT_EQ(pieces_.Take()->choices.at(0).text, "a EN");
}

TEST_F(RequestPathTest, ScoresAPromptAndDropsTheTokenThatItTakes) {
  const RequestId id =
      Send({Ids{kBos, kGood}, {.max_tokens = 0, .prompt_logprobs = 0}});
  EXPECT_EQ(engine_.submitted.Take().max_tokens, 1);
  path_.Deliver({{.request = id,
                  .tokens = {kEos},
                  .prompt_logprobs = {{-4}},
                  .ending = Ending::kStopToken}});
  ASSERT_OK_AND_ASSIGN(const Reply reply, pieces_.Take());
  EXPECT_EQ(reply.prompt.ids, Ids{kGood});
  EXPECT_EQ(reply.choices.at(0).tokens.ids, Ids{});
  EXPECT_EQ(reply.choices.at(0).finish_reason, FinishReason::kLength);
  EXPECT_EQ(reply.usage->completion_tokens, 0);
}

TEST_F(RequestPathTest, PassesOnExtensionsAndReportsCachedTokens) {
  Send({.prompt = "hi",
        .add_special_tokens = false,
        .priority = -3,
        .cache_salt = "salt",
        .session_id = "session"});
  const TokenRequest request = engine_.submitted.Take();
  EXPECT_EQ(request.prompt, (Ids{'h', 'i'}));
  EXPECT_EQ(request.priority, -3);
  // From `printf salt | sha256sum`.
  EXPECT_EQ(request.cache_salt,
            "63479ad69a090b258277ec8fba6f99419a2ffb248981510657c944ccd1148e97");
  EXPECT_EQ(request.session_id, "session");
  path_.Deliver({{.request = request.id, .tokens = {'a'}, .cached_tokens = 1}});
  Emit(request.id, {'b'}, Ending::kLength);
  EXPECT_EQ(pieces_.Take()->usage->cached_tokens, 1);
}

TEST_F(RequestPathTest, AnnouncesAcceptanceWithoutWaitingForAToken) {
  Mailbox<Acceptance> accepted;
  const auto send = [&](GenerationRequest request) {
    return path_.Generate(
        NewCaller(), std::move(request),
        [this](absl::StatusOr<Reply> piece) { pieces_.Put(std::move(piece)); },
        [&accepted](Acceptance news) { accepted.Put(std::move(news)); });
  };
  send({std::string(64, 'x')});
  EXPECT_TRUE(FailsWith(pieces_.Take(), "max_model_len"));

  const RequestId id = send({.prompt = "hi", .echo = true});
  const Acceptance acceptance = accepted.Take();
  EXPECT_EQ(acceptance.prompt_ids, (Ids{kBos, 'h', 'i'}));
  EXPECT_EQ(acceptance.prompt_text, "hi");
  Emit(id, {'a'}, Ending::kLength);
  EXPECT_OK(pieces_.Take());

  send({.prompt = Ids{kGood, kMorning}, .echo = true});
  EXPECT_EQ(accepted.Take().prompt_text, "Good morning");
}

TEST_F(RequestPathTest, SpellsTokensAsTextAndAsBytes) {
  EXPECT_EQ(path_.Spell(kGood).text, " Good");
  EXPECT_EQ(path_.Spell(kEos).text, "</s>");
  EXPECT_EQ(path_.Spell(0xF0).text, "\uFFFD");
  EXPECT_EQ(path_.Spell(0xF0).bytes, "\xF0");
  EXPECT_EQ(path_.Spell(310).bytes, "");
  EXPECT_EQ(path_.Spell(-1).bytes, "");
}

TEST_F(RequestPathTest, ReleasesOnlyASessionThatExists) {
  Mailbox<absl::Status> results;
  for (const char* id : {"pinned", "other", ""}) {
    path_.ReleaseSession(
        *NewCaller(), id,
        [&results](const absl::Status& status) { results.Put(status); });
  }
  EXPECT_OK(results.Take());
  EXPECT_TRUE(absl::IsNotFound(results.Take()));
  EXPECT_TRUE(FailsWith(results.Take(), "session_id is empty"));
}

TEST_F(RequestPathTest, DrainingRefusesNewRequestsAndFinishesOpenOnes) {
  std::promise<void> release = Occupy(1);
  const RequestId id = Send({"not yet tokenized"});
  EXPECT_TRUE(path_.GetStatus().ready);
  path_.StartDraining();
  EXPECT_FALSE(path_.GetStatus().ready);
  Send({"late"});
  EXPECT_TRUE(absl::IsUnavailable(pieces_.Take().status()));
  EXPECT_EQ(path_.open_requests(), 1);

  release.set_value();
  EXPECT_EQ(engine_.submitted.Take().id, id);
  Emit(id, {'a'}, Ending::kLength);
  EXPECT_OK(pieces_.Take());
  EXPECT_EQ(path_.open_requests(), 0);
}

TEST_F(RequestPathTest, RefusesOverloadWithinTheCall) {
  engine_.room = ResourceExhausted("full");
  Send({"first"});
  ASSERT_FALSE(pieces_.empty());
  EXPECT_TRUE(absl::IsResourceExhausted(pieces_.Take().status()));
  engine_.room = absl::OkStatus();
  const RequestId second = Send({"second"});
  EXPECT_EQ(engine_.submitted.Take().id, second);
}

TEST_F(RequestPathTest, PausesAStreamOnceWhileItsCallerIsBackedUp) {
  constexpr size_t kUnsent = size_t{2} << 20;
  const auto caller = NewCaller();
  const RequestId id = path_.Generate(
      caller, {Ids{kBos}, {}, /*stream=*/true},
      [this](absl::StatusOr<Reply> piece) { pieces_.Put(std::move(piece)); });
  engine_.submitted.Take();
  for (int round = 0; round < 2; ++round) {
    caller->AddUnsent(kUnsent);
    // The third piece shows that the path is done with the second.
    for (int i = 0; i < 3; ++i) {
      Emit(id, {'a'});
      EXPECT_OK(pieces_.Take());
    }
    EXPECT_TRUE(engine_.paused.Take());
    EXPECT_TRUE(engine_.paused.empty());
    EXPECT_EQ(path_.paused_requests(), 1);
    caller->RemoveUnsent(kUnsent);
    EXPECT_FALSE(engine_.paused.Take());
    EXPECT_EQ(path_.paused_requests(), 0);
    // The output thread is idle again once another request has been answered.
    Emit(Start({}), {kEos}, Ending::kStopToken);
    EXPECT_OK(pieces_.Take());
  }
}

TEST_F(RequestPathTest, HoldsAReplysMemoryUntilItsLastPieceIsDropped) {
  const RequestId id = Start({.logprobs = 20});
  const int64_t alternatives = 20 * sizeof(TokenLogprob);
  Emit(id, {kEos}, Ending::kStopToken);
  {
    const absl::StatusOr<Reply> reply = pieces_.Take();
    path_.Shutdown();
    // The context leaves room for 62 tokens.
    EXPECT_GT(budget_.used(), 62 * alternatives);
  }
  EXPECT_EQ(budget_.used(), 0);
}

TEST_F(RequestPathTest, CountsEveryEndingOnce) {
  const auto fail = [this](RequestId id, int32_t choice) {
    path_.Deliver({{.request = id,
                    .choice = choice,
                    .ending = Ending::kFailed,
                    .error = Internal("no")}});
  };
  const RequestId stopped = Start({});
  Emit(stopped, {'a'});
  Emit(stopped, {'b', kEos}, Ending::kStopToken);
  const RequestId ran_out = Start({.n = 2});
  Emit(ran_out, {'a'}, Ending::kLength);
  Emit(ran_out, {kEos}, Ending::kStopToken, /*choice=*/1);
  const RequestId failed = Start({.n = 2});
  fail(failed, 0);
  fail(failed, 1);
  Send({"hi", {.n = 0}});
  for (int i = 0; i < 4; ++i) pieces_.Take().IgnoreError();
  const RequestId cancelled = Start({});
  for (const RequestId id : {cancelled, cancelled, stopped, failed})
    path_.Cancel(id);
  path_.CountRefusal("refused", /*tenant=*/0,
                     ResourceExhausted("too many connections"));
  Start({});
  path_.Shutdown();

  const std::string page = metrics_.Scrape({});
  for (const char* reason : {"stop", "length", "failed", "invalid", "cancelled",
                             "overloaded", "unavailable"}) {
    EXPECT_NE(page.find(fmt::format("reason=\"{}\"}} 1\n", reason)),
              std::string::npos)
        << reason;
  }
  EXPECT_NE(page.find("first_token_seconds_count 2\n"), std::string::npos);
  EXPECT_NE(page.find("inter_token_seconds_count 2\n"), std::string::npos);
}

}  // namespace
}  // namespace quire::scheduler
