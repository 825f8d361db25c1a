#ifndef QUIRE_WORKER_RUNTIME_BACKGROUND_TASK_H_
#define QUIRE_WORKER_RUNTIME_BACKGROUND_TASK_H_

#include <functional>
#include <thread>

#include "common/mutex.h"

namespace quire::worker {

// Runs one fixed task on a thread of its own, whenever its owner asks.
class BackgroundTask {
 public:
  explicit BackgroundTask(std::function<void()> task);
  BackgroundTask(const BackgroundTask&) = delete;
  BackgroundTask& operator=(const BackgroundTask&) = delete;
  // Waits for the task to finish.
  ~BackgroundTask();

  // The previous run must have been waited for.
  void Start();
  // Returns when the task is not running, and its data is the owner's again.
  void Wait();

 private:
  void Serve();

  const std::function<void()> task_;
  Mutex mutex_;
  CondVar changed_;
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_BACKGROUND_TASK_H_
