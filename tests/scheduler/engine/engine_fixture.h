#ifndef QUIRE_TESTS_SCHEDULER_ENGINE_ENGINE_FIXTURE_H_
#define QUIRE_TESTS_SCHEDULER_ENGINE_ENGINE_FIXTURE_H_

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "common/mutex.h"
#include "gtest/gtest.h"
#include "proto/step_codec.h"
#include "scheduler/engine/engine.h"
#include "tests/scheduler/engine/fake_rank.h"
#include "tests/scheduler/fake_model.h"
#include "tests/support/status_matchers.h"
#include "tests/support/temp_folder.h"

namespace quire::scheduler {

// A real engine and two fake ranks, with a pool of 128 tokens.
class EngineFixture : public testing::Test {
 protected:
  using Message = worker_protocol::SchedulerMessage;

  static constexpr char kSecret[] = "open sesame";

  // As a new process would.
  worker_protocol::Join JoinAs(int rank) {
    worker_protocol::Join join;
    join.set_protocol_version(kWorkerProtocolVersion);
    join.set_rank(rank);
    join.set_identity(++last_identity_);
    return join;
  }

  static worker_protocol::Loaded GoodLoaded() {
    worker_protocol::Loaded loaded;
    EncodeLimits({.vocab_size = kFakeVocabSize,
                  .max_model_len = 1000,
                  .max_batch_tokens = 512},
                 loaded.mutable_limits());
    loaded.set_number_types("kv f32");
    loaded.set_device_kind("cpu");
    loaded.set_weights_hash("abc");
    loaded.set_device("fake");
    loaded.set_weight_bytes(5000);
    loaded.set_kv_bytes_per_block(100);
    loaded.set_kv_bytes_limit(1000);
    loaded.set_kv_bytes_default(800);
    return loaded;
  }

  static void Await(const std::function<bool()>& condition) {
    for (int i = 0; i < 60'000; ++i) {
      if (condition()) return;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    FAIL() << "waited in vain";
  }

  void StartEngine() {
    const EngineCallbacks callbacks{
        .on_outputs =
            [this](const std::vector<ChoiceOutput>& outputs) {
              const MutexLock lock(mutex_);
              transcripts_.Add(outputs);
            },
        .on_ready_changed =
            [this](bool ready) {
              const MutexLock lock(mutex_);
              readiness_.push_back(ready);
            },
        .on_fatal_error =
            [this](const absl::Status& error) {
              const MutexLock lock(mutex_);
              fatal_error_ = error;
            },
        .on_step =
            [this](const StepRecord& record) {
              const MutexLock lock(mutex_);
              steps_.push_back(record);
            }};
    engine = Engine::Create(options, callbacks).value();
  }

  std::unique_ptr<FakeRank> Dial(const worker_protocol::Join& join,
                                 const std::string& secret = kSecret) const {
    return std::make_unique<FakeRank>(engine->worker_address(), join, secret);
  }

  void Load(int rank, const worker_protocol::Loaded& loaded = GoodLoaded()) {
    ranks[rank] = Dial(JoinAs(rank));
    ranks[rank]->Receive(Message::kWelcome);
    ranks[rank]->SendLoaded(loaded);
  }

  // Takes ranks that have loaded to the point of serving.
  void Connect() {
    for (const auto& rank : ranks) {
      rank->Receive(Message::kStartEpoch);
      rank->SendReady();
    }
    Await([this] { return engine->GetStatus().ready; });
    model.emplace(engine->GetLimits().value());
  }

  void FormGroup() {
    Load(0);
    Load(1);
    Connect();
  }

  void StartServing() {
    StartEngine();
    FormGroup();
  }

  // Takes a plan, which both ranks must have got, and returns its result.
  StepResult RunStep() {
    const StepPlan plan = ranks[0]->ReceivePlan();
    EXPECT_EQ(ranks[1]->ReceivePlan(), plan);
    return model->Run(plan);
  }

  void ServeSteps(int count) {
    for (int i = 0; i < count; ++i) ranks[0]->SendResult(RunStep());
  }

  // Both ranks must be told to dial again, with these words.
  void ExpectEpochToEnd(std::string_view words) {
    for (const auto& rank : ranks) {
      if (rank == nullptr) continue;
      const absl::Status status = rank->AwaitClose();
      EXPECT_EQ(status.code(), absl::StatusCode::kUnavailable);
      EXPECT_TRUE(FailsWith(status, words));
    }
    Await([this] { return !engine->GetStatus().ready; });
  }

  ChoiceOutput Output(RequestId request, int choice = 0) {
    const MutexLock lock(mutex_);
    return transcripts_.Of(request, choice);
  }

  ChoiceOutput AwaitEnding(RequestId request, int choice = 0) {
    Await([&] { return Output(request, choice).ending != Ending::kNone; });
    return Output(request, choice);
  }

  std::vector<bool> Readiness() {
    const MutexLock lock(mutex_);
    return readiness_;
  }

  std::vector<StepRecord> Steps() {
    const MutexLock lock(mutex_);
    return steps_;
  }

  absl::Status FatalError() {
    const MutexLock lock(mutex_);
    return fatal_error_;
  }

  void TearDown() override {
    for (auto& rank : ranks) rank.reset();
    engine.reset();
  }

  const TempFolder folder;
  EngineOptions options{
      .flags = {.tp = 2,
                .block_size = 16,
                .worker_secret_file = folder.Write("secret", kSecret)},
      .worker_listen = "127.0.0.1:0"};
  std::unique_ptr<Engine> engine;
  std::unique_ptr<FakeRank> ranks[2];
  std::optional<FakeModel> model;

 private:
  uint64_t last_identity_ = 0;
  Mutex mutex_;
  Transcripts transcripts_ ABSL_GUARDED_BY(mutex_);
  std::vector<bool> readiness_ ABSL_GUARDED_BY(mutex_);
  std::vector<StepRecord> steps_ ABSL_GUARDED_BY(mutex_);
  absl::Status fatal_error_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SCHEDULER_ENGINE_ENGINE_FIXTURE_H_
