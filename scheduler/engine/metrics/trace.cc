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
    if (Succeeded(file_.MakeRoom()) && Succeeded(Write({}, 0))) {
      thread_ = std::thread([this] { Run(); });
    }
  }

  void RecordStep(const StepRecord& step,
                  const SchedulerStats& stats) override {
    Queue(Step{step, stats});
  }

  void RecordReady(bool ready) override {
    Queue(Mark{Clock::now(), ready ? "workers serve" : "workers stopped"});
  }

 private:
  struct Step {
    StepRecord record;
    SchedulerStats stats;
  };
  struct Mark {
    Time time;
    const char* name;
  };
  using News = std::variant<Step, Mark>;

  // It wakes nobody, so that a step pays for no system call.
  void Queue(const News& news) {
    const MutexLock lock(mutex_);
    if (queue_.size() < kMaxQueued) {
      queue_.push_back(news);
    } else {
      ++dropped_;
    }
  }

  void Run() {
    // Signals are for other threads; and past `ulimit -f`, a write should fail
    // rather than end the server.
    sigset_t signals;
    sigfillset(&signals);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);

    std::vector<News> batch;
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

  absl::Status Write(const std::vector<News>& batch, int64_t dropped) {
    for (const News& news : batch) {
      if (const auto* step = std::get_if<Step>(&news)) {
        timeline_.AddStep(step->record, step->stats);
      } else if (const auto* mark = std::get_if<Mark>(&news)) {
        timeline_.AddMark(mark->time, mark->name);
      }
    }
    if (dropped > 0) {
      timeline_.AddMark(Clock::now(),
                        fmt::format("{} records dropped", dropped));
    }
    return file_.Append(timeline_.TakeText());
  }

  // These two are the thread's alone.
  TraceFile file_;
  Timeline timeline_;

  Mutex mutex_;  // Never held while writing.
  CondVar closing_;
  std::vector<News> queue_ ABSL_GUARDED_BY(mutex_);
  int64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Trace>> Trace::Open(const std::string& path) {
  QUIRE_ASSIGN_OR_RETURN(TraceFile file, TraceFile::Claim(path));
  return std::make_unique<TraceWriter>(std::move(file));
}

}  // namespace quire::scheduler
