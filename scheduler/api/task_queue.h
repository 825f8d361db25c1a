#ifndef QUIRE_SCHEDULER_API_TASK_QUEUE_H_
#define QUIRE_SCHEDULER_API_TASK_QUEUE_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <thread>

#include "absl/status/status.h"
#include "common/mutex.h"

namespace quire::scheduler {

// The error of work that shutdown has overtaken.
absl::Status ShuttingDown();

// Runs tasks in order on a thread of its own. Thread-safe.
class TaskQueue {
 public:
  // Called exactly once: with OK, or with the reason why it should give up.
  using Task = std::function<void(const absl::Status&)>;

  // The tasks that wait may hold `max_bytes` between them.
  explicit TaskQueue(size_t max_bytes);
  ~TaskQueue() { Close(); }

  // If the queue is full or closed, calls `task` at once with an error.
  void Post(size_t bytes, Task task);

  // Gives the waiting tasks an error, and waits for the thread. Idempotent, but
  // for one thread only.
  void Close();

 private:
  struct Entry {
    size_t bytes;
    Task task;
  };

  void Run();

  Mutex mutex_;
  CondVar changed_;
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mutex_);
  size_t free_bytes_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_TASK_QUEUE_H_
