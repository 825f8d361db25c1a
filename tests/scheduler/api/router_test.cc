#include "scheduler/api/router.h"

#include <memory>
#include <string>
#include <thread>

#include "scheduler/api/openai/routes.h"
#include "tests/scheduler/api/api_fixture.h"

namespace quire::scheduler {
namespace {

class RouterTest : public ApiFixture {
 protected:
  std::shared_ptr<Exchange> Dispatch(size_t body_bytes) {
    auto exchange =
        std::make_shared<Exchange>(NewCaller(), [](const Response&) {});
    router_.Dispatch(
        route_, {.body = std::string(body_bytes, ' '), .exchange = exchange});
    return exchange;
  }

  void HoldUpBulkWork() {
    router_.bulk_work()->Post([this](const absl::Status&) { go_.Take(); });
  }

  Mailbox<bool> go_;
  Mailbox<std::thread::id> answered_on_;
  const Route route_ = {
      .method = "POST",
      .kind = Route::Kind::kGeneration,
      .answer =
          [this](RouteCall&) { answered_on_.Put(std::this_thread::get_id()); },
      .error_response = [](const absl::Status&) { return Response(); }};
  Router router_{path_};
};

TEST_F(RouterTest, AnOrdinaryBodyWaitsNeitherForBulkWorkNorOnTheEventLoop) {
  HoldUpBulkWork();
  Dispatch(100);
  EXPECT_EQ(answered_on_.Take(), std::this_thread::get_id());
  Dispatch(60'000);
  EXPECT_NE(answered_on_.Take(), std::this_thread::get_id());
  go_.Put(true);
}

TEST_F(RouterTest, CountsAGenerationThatIsAbandonedInTheQueue) {
  HoldUpBulkWork();
  Dispatch(1 << 20)->Detach();
  Dispatch(1 << 20);
  go_.Put(true);
  answered_on_.Take();
  router_.bulk_work()->Close();
  EXPECT_TRUE(answered_on_.empty());
  EXPECT_NE(metrics_.Scrape({}).find("cancelled\"} 1\n"), std::string::npos);
}

TEST_F(RouterTest, CountsWhatAStreamHoldsUntilAllItsPromptsAreAccepted) {
  openai::AddRoutes(ServedModels({"model"}), /*max_sequences=*/8, path_,
                    router_);
  const std::string long_text(200'000, 'a');
  // Holds up the list's second prompt.
  path_.Tokenize(NewCaller(), long_text, {},
                 [this](const auto&) { go_.Take(); });
  const auto exchange =
      std::make_shared<Exchange>(NewCaller(), std::function<void()>([] {}));
  router_.Dispatch(
      *router_.Find("/v1/completions"),
      {.body = R"({"stream": true, "prompt": ["a", ")" + long_text + R"("]})",
       .exchange = exchange});
  const RequestId first = engine_.submitted.Take().id;

  // The budget has room for the 16 bytes that the engine keeps of each token,
  // but not for the pieces too.
  budget_.SetLimit(4 << 20);
  const std::vector<TokenId> piece(1 << 10, 'a');
  for (int i = 0; i < 64; ++i) Emit(first, piece);
  EXPECT_EQ(engine_.cancelled.Take(), first);
  go_.Put(true);
  path_.Shutdown();
  const Response response = exchange->Take().start.value_or(Response());
  EXPECT_NE(response.body.find("--client-memory"), std::string::npos);
  exchange->Detach();
}

}  // namespace
}  // namespace quire::scheduler
