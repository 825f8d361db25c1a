#ifndef QUIRE_TESTS_SCHEDULER_ENGINE_FAKE_RANK_H_
#define QUIRE_TESTS_SCHEDULER_ENGINE_FAKE_RANK_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "common/step/plan.h"
#include "quire/worker_protocol/worker.pb.h"

namespace quire::scheduler {

// A worker's gRPC stream, worked message by message from the test's thread. A
// wait that can never end fails the test. Destruction cuts the stream.
class FakeRank {
 public:
  FakeRank(const std::string& address, const worker_protocol::Join& join,
           const std::string& secret);
  ~FakeRank();

  void Send(const worker_protocol::WorkerMessage& message);
  void SendLoaded(const worker_protocol::Loaded& loaded);
  void SendOffer(const std::string& data);
  void SendReady();
  void SendAlive();
  void SendLeaving();
  void SendResult(const StepResult& result);

  // The next message, which must be of this kind.
  worker_protocol::SchedulerMessage Receive(
      worker_protocol::SchedulerMessage::KindCase kind);
  StepPlan ReceivePlan();
  // Nothing if the stream ends first.
  std::optional<StepPlan> NextPlan();

  // Skips to the end of the stream, and returns its status.
  absl::Status AwaitClose();

 private:
  struct Call;

  std::unique_ptr<Call> call_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_TESTS_SCHEDULER_ENGINE_FAKE_RANK_H_
