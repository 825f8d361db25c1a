#ifndef QUIRE_SCHEDULER_ENGINE_ENGINE_LOOP_H_
#define QUIRE_SCHEDULER_ENGINE_ENGINE_LOOP_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "scheduler/core/scheduler.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/engine.h"
#include "scheduler/engine/mailbox.h"
#include "scheduler/engine/outage.h"
#include "scheduler/engine/worker_group.h"

namespace quire::scheduler {

// The engine thread's loop, and the state that no other thread touches.
class EngineLoop final : private WorkerGroup::Observer {
 public:
  // `mailbox` must outlive it.
  EngineLoop(EngineOptions options, EngineCallbacks callbacks,
             Mailbox* mailbox);

  // Returns once the mailbox is closed, which a fatal error does too.
  void Run();

 private:
  void OnServing(uint64_t epoch, const StepLimits& limits) override;
  void OnSaturatedKv(uint64_t count) override;
  void OnMaskReady(const ConstrainedChoice& ready) override;
  void OnEpochEnded() override;
  void OnFatalError(const absl::Status& error) override;

  Time NextDeadline() const;
  void Commit(StepResult result);
  void TakeRequests(Mail* mail);
  void ReleaseSessions(Mail* mail);
  void CheckOutage();
  void SubmitSteps();
  void Publish();
  void LogLoad();
  void Stop();

  const EngineOptions options_;
  const EngineCallbacks callbacks_;
  Mailbox& mailbox_;
  WorkerGroup group_;
  // Made when the workers first serve. No request is accepted before.
  std::optional<Scheduler> scheduler_;
  const Time began_ = Clock::now();  // The core's time counts from here.
  std::deque<StepRecord> steps_in_flight_;

  EngineStatus status_;
  // Callbacks that must wait until the status has been published.
  std::vector<StepRecord> finished_steps_;
  std::vector<std::function<void()>> answers_;
  Outage outage_;
  Time next_load_log_;
  Time next_saturation_log_;
  absl::Status fatal_error_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_ENGINE_LOOP_H_
