#include "common/task_queue.h"

#include <utility>

#include "common/status.h"

namespace quire {

absl::Status ShuttingDown() {
  return Unavailable("the server is shutting down");
}

TaskQueue::TaskQueue() : thread_([this] { Run(); }) {}

void TaskQueue::Post(const ClientId& client, size_t bytes, Task task) {
  MutexLock lock(mutex_);
  if (closed_) {
    lock.Unlock();
    return task(ShuttingDown());
  }
  entries_.push_back({client, bytes, std::move(task)});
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
    Entry entry = std::move(entries_.front());
    entries_.pop_front();
    const absl::Status status = closed_ ? ShuttingDown() : absl::OkStatus();
    lock.Unlock();
    entry.task(status);
  }
}

}  // namespace quire
