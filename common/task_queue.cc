#include "common/task_queue.h"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <unordered_map>
#include <utility>

#include "common/process/thread_watch.h"
#include "common/status.h"

namespace quire {
namespace {

using Task = TaskQueue::Task;

// One connection's tasks.
class FifoQueue {
 public:
  bool empty() const { return tasks_.empty(); }
  uint64_t NextBytes() const { return tasks_.front().first; }
  void Push(uint64_t bytes, Task task) {
    tasks_.emplace_back(bytes, std::move(task));
  }
  Task Pop() {
    Task task = std::move(tasks_.front().second);
    tasks_.pop_front();
    return task;
  }

 private:
  std::deque<std::pair<uint64_t, Task>> tasks_;
};

// Self-clocked fair queueing among flows, each of which is a `Queue`. Virtual
// time counts the bytes that a busy flow has been served, and the next task is
// the one that would finish first in it. A flow that joins starts at the
// present, so nothing need be remembered of an idle one.
template <typename Queue>
class FairQueue {
 public:
  bool empty() const { return flows_.empty(); }
  uint64_t NextBytes() const {
    return flows_.at(order_.begin()->second).queue.NextBytes();
  }

  template <typename... Args>
  void Push(uint64_t key, Args&&... args) {
    const auto [entry, is_new] = flows_.try_emplace(key);
    Flow& flow = entry->second;
    flow.queue.Push(std::forward<Args>(args)...);
    if (is_new) {
      flow.start = now_;
    } else if (flow.place->first == flow.finish()) {
      return;
    } else {
      order_.erase(flow.place);
    }
    flow.place = order_.emplace(flow.finish(), key);
  }

  Task Pop() {
    const auto [finish, key] = *order_.begin();
    order_.erase(order_.begin());
    now_ = std::max(now_, finish);
    Flow& flow = flows_.at(key);
    Task task = flow.queue.Pop();
    if (flow.queue.empty()) {
      flows_.erase(key);
    } else {
      flow.start = finish;
      flow.place = order_.emplace(flow.finish(), key);
    }
    return task;
  }

 private:
  // Flows by their next task's finish. Equal ones keep their order of entry.
  using Order = std::multimap<uint64_t, uint64_t>;

  struct Flow {
    uint64_t finish() const { return start + queue.NextBytes(); }

    Queue queue;
    uint64_t start = 0;
    Order::iterator place;
  };

  uint64_t now_ = 0;
  std::unordered_map<uint64_t, Flow> flows_;
  Order order_;
};

}  // namespace

// Tenants, and within each its connections.
class TaskQueue::Backlog : public FairQueue<FairQueue<FifoQueue>> {};

absl::Status ShuttingDown() {
  return Unavailable("the server is shutting down");
}

TaskQueue::TaskQueue()
    : backlog_(std::make_unique<Backlog>()), thread_([this] { Run(); }) {}

TaskQueue::~TaskQueue() { Close(); }

void TaskQueue::Post(const ClientId& client, size_t bytes, Task task) {
  MutexLock lock(mutex_);
  if (closed_) {
    lock.Unlock();
    return task(ShuttingDown());
  }
  // Tasks that cost nothing would stop virtual time, and starve the others.
  backlog_->Push(client.tenant, client.connection, std::max<size_t>(bytes, 1),
                 std::move(task));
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
  WatchedThread watched("tasks");
  while (true) {
    watched.Beat();
    MutexLock lock(mutex_);
    if (backlog_->empty()) {
      if (closed_) return;
      changed_.WaitUntil(mutex_, CondVar::Clock::now() + kHeartbeatPeriod);
      continue;
    }
    Task task = backlog_->Pop();
    const absl::Status status = closed_ ? ShuttingDown() : absl::OkStatus();
    lock.Unlock();
    task(status);
  }
}

}  // namespace quire
