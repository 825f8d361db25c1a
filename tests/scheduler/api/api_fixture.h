#ifndef QUIRE_TESTS_SCHEDULER_API_API_FIXTURE_H_
#define QUIRE_TESTS_SCHEDULER_API_API_FIXTURE_H_

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/log.h"
#include "common/mutex.h"
#include "gtest/gtest.h"
#include "scheduler/api/request_path.h"
#include "scheduler/engine/engine.h"
#include "scheduler/engine/metrics/metrics.h"
#include "tests/support/test_tokenizers.h"

namespace quire::scheduler {

// Hands values from other threads to the test.
template <typename T>
class Mailbox {
 public:
  void Put(T value) {
    const MutexLock lock(mutex_);
    values_.push_back(std::move(value));
    arrived_.NotifyAll();
  }

  T Take() {
    const auto deadline = CondVar::Clock::now() + std::chrono::minutes(2);
    const MutexLock lock(mutex_);
    while (values_.empty() && arrived_.WaitUntil(mutex_, deadline)) {
    }
    QUIRE_CHECK(!values_.empty());
    T value = std::move(values_.front());
    values_.pop_front();
    return value;
  }

  bool empty() {
    const MutexLock lock(mutex_);
    return values_.empty();
  }

 private:
  Mutex mutex_;
  CondVar arrived_;
  std::deque<T> values_ ABSL_GUARDED_BY(mutex_);
};

// Records what it is told. The test supplies the tokens, which no model could
// be made to choose.
struct ScriptedEngine : Engine {
  void SetGrammarVocabulary(
      std::shared_ptr<const GrammarVocabulary> given) override {
    vocabulary = std::move(given);
  }
  absl::Status Submit(TokenRequest request) override {
    QUIRE_RETURN_IF_ERROR(CheckRequest(request, *limits));
    submitted.Put(std::move(request));
    return absl::OkStatus();
  }
  absl::Status CheckRoom(const ClientId& /*client*/,
                         int32_t /*num_choices*/) const override {
    return room;
  }
  void SetPaused(RequestId /*request*/, bool now) override { paused.Put(now); }
  void Cancel(RequestId request) override { cancelled.Put(request); }
  void Stop(RequestId /*request*/, int32_t choice) override {
    stopped.Put(choice);
  }
  void ReleaseSession(TenantId /*tenant*/, const std::string& session_id,
                      const std::function<void(bool)>& done) override {
    done(session_id == "pinned");
  }
  std::optional<StepLimits> GetLimits() const override { return limits; }
  EngineStatus GetStatus() const override { return {.ready = true}; }
  const std::string& worker_address() const override { return address; }
  void Shutdown() override {}

  // The vocabulary is larger than the tokenizer's.
  std::optional<StepLimits> limits = StepLimits{.vocab_size = 320,
                                                .max_model_len = 64,
                                                .block_size = 16,
                                                .num_blocks = 8};
  std::shared_ptr<const GrammarVocabulary> vocabulary;
  std::string address;
  absl::Status room;
  Mailbox<bool> paused;
  Mailbox<TokenRequest> submitted;
  Mailbox<RequestId> cancelled;
  Mailbox<int32_t> stopped;
};

// Leaves out the log's line for each request.
class QuietTest : public testing::Test {
 protected:
  static void SetUpTestSuite() { InitLogging("test", LogLevel::kError); }

  std::shared_ptr<Caller> NewCaller(ClientId client = {}) {
    return std::make_shared<Caller>(budget_, client);
  }

  MemoryBudget budget_{int64_t{1} << 30};
};

class ApiFixture : public QuietTest {
 protected:
  void Emit(RequestId request, const std::vector<TokenId>& tokens,
            Ending ending = Ending::kNone, int32_t choice = 0) {
    path_.Deliver({{.request = request,
                    .choice = choice,
                    .tokens = {tokens.begin(), tokens.end()},
                    .ending = ending}});
  }

  ScriptedEngine engine_;
  const std::unique_ptr<const Tokenizer> tokenizer_ = ByteTokenizer();
  Metrics metrics_{"model"};
  RequestPath path_{engine_,
                    *tokenizer_,
                    {.defaults = {.eos_tokens = {kEos}}, .metrics = &metrics_}};
};

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SCHEDULER_API_API_FIXTURE_H_
