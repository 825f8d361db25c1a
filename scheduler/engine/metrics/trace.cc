#include "scheduler/engine/metrics/trace.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <string_view>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "common/files.h"
#include "common/log.h"
#include "common/mutex.h"
#include "common/status.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/metrics/timeline.h"

namespace quire::scheduler {
namespace {

constexpr auto kWriteInterval = std::chrono::milliseconds(100);
constexpr size_t kMaxQueued = 16384;
constexpr std::string_view kEnding = "\n]\n";

// A JSON array that is closed after every append.
class ArrayFile {
 public:
  ArrayFile(std::string path, FileDescriptor file)
      : path_(std::move(path)), file_(std::move(file)) {}

  absl::Status Append(std::string text) {
    if (text.empty()) return absl::OkStatus();
    text += kEnding;
    absl::Status status = WriteAtEnd(text);
    if (status.ok()) {
      size_ += static_cast<off_t>(text.size() - kEnding.size());
    } else if (size_ > 0 && ftruncate(file_.get(), size_) == 0) {
      // A full disk still has room for what was there before.
      WriteAtEnd(kEnding).IgnoreError();
    }
    return status;
  }

 private:
  absl::Status WriteAtEnd(std::string_view text) const {
    for (off_t offset = size_; !text.empty();) {
      const ssize_t written =
          pwrite(file_.get(), text.data(), text.size(), offset);
      if (written < 0 && errno == EINTR) continue;
      if (written <= 0) return ErrnoError("writing the trace " + path_);
      text.remove_prefix(written);
      offset += written;
    }
    return absl::OkStatus();
  }

  std::string path_;
  FileDescriptor file_;
  off_t size_ = 0;  // Without the ending.
};

class TraceWriter final : public Trace {
 public:
  TraceWriter(ArrayFile file, Timeline timeline)
      : file_(std::move(file)),
        timeline_(std::move(timeline)),
        thread_([this] { Run(); }) {}

  ~TraceWriter() override {
    {
      const MutexLock lock(mutex_);
      closed_ = true;
    }
    closing_.NotifyOne();
    thread_.join();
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

      if (const absl::Status status = Write(batch, dropped); !status.ok()) {
        LogWarning("{}; tracing stops", MessageOf(status));
        return;
      }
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
  ArrayFile file_;
  Timeline timeline_;

  Mutex mutex_;  // Never held while writing.
  CondVar closing_;
  std::vector<News> queue_ ABSL_GUARDED_BY(mutex_);
  int64_t dropped_ ABSL_GUARDED_BY(mutex_) = 0;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;

  std::thread thread_;  // Last: it uses the rest.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Trace>> Trace::Open(const std::string& path) {
  // Without O_NONBLOCK, a FIFO would hang here instead of being refused.
  FileDescriptor descriptor(
      open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK,
           0644));
  if (!descriptor.valid()) return ErrnoError("opening the trace " + path);
  ArrayFile file(path, std::move(descriptor));
  Timeline timeline(Clock::now());
  QUIRE_RETURN_IF_ERROR(file.Append(timeline.TakeText()));
  return std::make_unique<TraceWriter>(std::move(file), std::move(timeline));
}

}  // namespace quire::scheduler
