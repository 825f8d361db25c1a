#ifndef QUIRE_COMMON_TASK_QUEUE_H_
#define QUIRE_COMMON_TASK_QUEUE_H_

#include <cstddef>
#include <memory>
#include <thread>
#include <utility>

#include "absl/functional/any_invocable.h"
#include "absl/status/status.h"
#include "common/client_id.h"
#include "common/mutex.h"

namespace quire {

// The error for work that is refused or dropped because of shutdown.
absl::Status ShuttingDown();

// Runs tasks on a thread of its own. A connection's tasks run in order. While
// several clients have tasks waiting, tenants get equal numbers of bytes done,
// and so do the connections within a tenant. Thread-safe.
class TaskQueue {
 public:
  // A task is called exactly once: with OK to do its work, or with the error
  // that it should report instead.
  using Task = absl::AnyInvocable<void(const absl::Status&)>;

  TaskQueue();
  ~TaskQueue();

  // `bytes` measures the task's work. If the queue is closed, calls `task` at
  // once with an error.
  void Post(const ClientId& client, size_t bytes, Task task);
  void Post(Task task) { Post({}, 0, std::move(task)); }

  // Gives the waiting tasks an error, and waits for the thread. Idempotent, but
  // only one thread may call it.
  void Close();

 private:
  class Backlog;

  void Run();

  Mutex mutex_;
  CondVar changed_;
  const std::unique_ptr<Backlog> backlog_ ABSL_PT_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace quire

#endif  // QUIRE_COMMON_TASK_QUEUE_H_
