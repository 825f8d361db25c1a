#include "scheduler/api/router.h"

#include <memory>
#include <string>
#include <thread>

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

}  // namespace
}  // namespace quire::scheduler
