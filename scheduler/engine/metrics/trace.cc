#include "scheduler/engine/metrics/trace.h"

#include <chrono>
#include <csignal>
#include <cstdint>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "common/log.h"
#include "common/mutex.h"
#include "common/status.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/metrics/timeline.h"
#include "scheduler/engine/metrics/trace_file.h"

namespace quire::scheduler {
namespace {

constexpr auto kWriteInterval = std::chrono::milliseconds(100);
constexpr size_t kMaxQueued = 16384;

bool Succeeded(const absl::Status& status) {
  if (!status.ok()) LogWarning("{}; tracing stops", MessageOf(status));
  return status.ok();
}

class TraceWriter final : public Trace {
 public:
  explicit TraceWriter(TraceFile file)
      : file_(std::move(file)), timeline_(Clock::now()) {}

  ~TraceWriter() override {
    {
      const MutexLock lock(mutex_);
      closed_ = true;
    }
    closing_.NotifyOne();
    if (thread_.joinable()) thread_.join();
  }

  void Start() override {
    if (Succeeded(file_.Rotate()) && Succeeded(Write({}, 0))) {
      thread_ = std::thread([this] { Run(); });
    }
  }

  void RecordStep(const StepRecord& step,
                  const SchedulerStats& stats) override {
    Enqueue(Step{step, stats});
  }

  void RecordReady(bool ready) override {
    Enqueue(Instant{Clock::now(), ready ? "workers serve" : "workers stopped"});
  }

 private:
  struct Step {
    StepRecord record;
    SchedulerStats stats;
  };
  struct Instant {
    Time time;
    const char* name;
  };
  using Event = std::variant<Step, Instant>;

  // The writer thread polls instead of being woken, so that recording a step
  // makes no system call.
  void Enqueue(const Event& event) {
    const MutexLock lock(mutex_);
    if (queue_.size() < kMaxQueued) {
      queue_.push_back(event);
    } else {
      ++dropped_;
    }
  }

  void Run() {
    // Other threads handle signals. Blocking SIGXFSZ also makes a write past
    // `ulimit -f` fail instead of killing the server.
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    std::vector<Event> batch;
    for (bool last = false; !last; batch.clear()) {
      MutexLock lock(mutex_);
      const Time next_write = Clock::now() + kWriteInterval;
      while (!closed_ && closing_.WaitUntil(mutex_, next_write)) {
      }
      last = closed_;
      batch.swap(queue_);
      const int64_t dropped = std::exchange(dropped_, 0);
      lock.Unlock();

      if (!Succeeded(Write(batch, dropped))) return;
    }
  }

  absl::Status Write(const std::vector<Event>& batch, int64_t dropped) {
    for (const Event& event : batch) {
      if (const auto* step = std::get_if<Step>(&event)) {
        timeline_.AddStep(step->record, step->stats);
      } else if (const auto* instant = std::get_if<Instant>(&event)) {
        timeline_.AddInstant(instant->time, instant->name);
      }
    }
    if (dropped > 0) {
      timeline_.AddInstant(Clock::now(),
                           fmt::format("{} records dropped", dropped));
    }
    return file_.Append(timeline_.TakeText());
  }

  // Once started, only the writer thread uses these two.
  TraceFile file_;
  Timeline timeline_;

  Mutex mutex_;  // Never held while writing.
  CondVar closing_;
  std::vector<Event> queue_ ABSL_GUARDED_BY(mutex_);
  int64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Trace>> Trace::Open(const std::string& path) {
  QUIRE_ASSIGN_OR_RETURN(TraceFile file, TraceFile::Open(path));
  return std::make_unique<TraceWriter>(std::move(file));
}

}  // namespace quire::scheduler
