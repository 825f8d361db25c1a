#include "worker/runtime/background_task.h"

#include <utility>

namespace quire::worker {

BackgroundTask::BackgroundTask(std::function<void()> task)
    : task_(std::move(task)), thread_([this] { Serve(); }) {}

BackgroundTask::~BackgroundTask() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.NotifyAll();
  thread_.join();
}

void BackgroundTask::Start() {
  {
    const MutexLock lock(mutex_);
    running_ = true;
  }
  changed_.NotifyAll();
}

void BackgroundTask::Wait() {
  const MutexLock lock(mutex_);
  while (running_) changed_.Wait(mutex_);
}

void BackgroundTask::Serve() {
  while (true) {
    {
      const MutexLock lock(mutex_);
      while (!running_ && !stopping_) changed_.Wait(mutex_);
      if (!running_) return;
    }
    task_();
    const MutexLock lock(mutex_);
    running_ = false;
    changed_.NotifyAll();
  }
}

}  // namespace quire::worker
