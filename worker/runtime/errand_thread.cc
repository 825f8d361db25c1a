#include "worker/runtime/errand_thread.h"

#include <utility>

namespace quire::worker {

ErrandThread::ErrandThread(std::function<void()> errand)
    : errand_(std::move(errand)), thread_([this] { Serve(); }) {}

ErrandThread::~ErrandThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void ErrandThread::Start() {
  {
    const std::lock_guard lock(mutex_);
    running_ = true;
  }
  changed_.notify_all();
}

void ErrandThread::Wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !running_; });
}

void ErrandThread::Serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [this] { return running_ || stopping_; });
    if (!running_) return;
    lock.unlock();
    errand_();
    lock.lock();
    running_ = false;
    changed_.notify_all();
  }
}

}  // namespace quire::worker
