#ifndef QUIRE_COMMON_TASK_QUEUE_H_
#define QUIRE_COMMON_TASK_QUEUE_H_

#include <cstddef>
#include <deque>
#include <functional>
#include <thread>

#include "absl/status/status.h"
#include "common/mutex.h"

namespace quire {

// The error for work that is refused or dropped because of shutdown.
absl::Status ShuttingDown();

// Runs tasks in order on a thread of its own. Thread-safe.
class TaskQueue {
 public:
  // A task is called exactly once: with OK to do its work, or with the error
  // that it should report instead.
  using Task = std::function<void(const absl::Status&)>;

  // `max_bytes` limits the sum of the waiting tasks' `bytes`.
  explicit TaskQueue(size_t max_bytes);
  ~TaskQueue() { Close(); }

  // If the queue is full or closed, calls `task` at once with an error.
  void Post(size_t bytes, Task task);

  // Gives the waiting tasks an error, and waits for the thread. Idempotent, but
  // only one thread may call it.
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

}  // namespace quire

#endif  // QUIRE_COMMON_TASK_QUEUE_H_
