#include "worker/runtime/errand_thread.h"

#include <utility>

namespace quire::worker {

ErrandThread::ErrandThread(std::function<void()> errand)
    : errand_(std::move(errand)), thread_([this] { Serve(); }) {}

ErrandThread::~ErrandThread() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  changed_.NotifyAll();
  thread_.join();
}

void ErrandThread::Start() {
  {
    const MutexLock lock(mutex_);
    running_ = true;
  }
  changed_.NotifyAll();
}

void ErrandThread::Wait() {
  const MutexLock lock(mutex_);
  while (running_) changed_.Wait(mutex_);
}

void ErrandThread::Serve() {
  while (true) {
    {
      const MutexLock lock(mutex_);
      while (!running_ && !stopping_) changed_.Wait(mutex_);
      if (!running_) return;
    }
    errand_();
    const MutexLock lock(mutex_);
    running_ = false;
    changed_.NotifyAll();
  }
}

}  // namespace quire::worker
