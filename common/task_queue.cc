#include "common/task_queue.h"

#include <utility>

#include "common/error_details.h"
#include "common/status.h"

namespace quire {

absl::Status ShuttingDown() {
  return Unavailable("the server is shutting down");
}

TaskQueue::TaskQueue(size_t max_bytes)
    : free_bytes_(max_bytes), thread_([this] { Run(); }) {}

void TaskQueue::Post(size_t bytes, Task task) {
  MutexLock lock(mutex_);
  if (closed_ || bytes > free_bytes_) {
    const absl::Status refusal =
        closed_ ? ShuttingDown()
                : Overloaded("too much input is waiting; retry later");
    lock.Unlock();
    task(refusal);
    return;
  }
  free_bytes_ -= bytes;
  entries_.push_back({bytes, std::move(task)});
  lock.Unlock();
  changed_.NotifyOne();
}

void TaskQueue::Close() {
  {
    const MutexLock lock(mutex_);
    closed_ = true;
  }
  changed_.NotifyOne();
  if (thread_.joinable()) thread_.join();
}

void TaskQueue::Run() {
  while (true) {
    MutexLock lock(mutex_);
    while (!closed_ && entries_.empty()) changed_.Wait(mutex_);
    if (entries_.empty()) return;
    const Entry entry = std::move(entries_.front());
    entries_.pop_front();
    free_bytes_ += entry.bytes;
    const absl::Status status = closed_ ? ShuttingDown() : absl::OkStatus();
    lock.Unlock();
    entry.task(status);
  }
}

}  // namespace quire
