#ifndef QUIRE_WORKER_RUNTIME_ERRAND_THREAD_H_
#define QUIRE_WORKER_RUNTIME_ERRAND_THREAD_H_

#include <functional>
#include <thread>

#include "common/mutex.h"

namespace quire::worker {

// Runs one fixed errand on a thread of its own, whenever its owner asks.
class ErrandThread {
 public:
  explicit ErrandThread(std::function<void()> errand);
  ErrandThread(const ErrandThread&) = delete;
  ErrandThread& operator=(const ErrandThread&) = delete;
  // Lets the errand finish.
  ~ErrandThread();

  // The previous run must have been waited for.
  void Start();
  // Returns when the errand is not running, and its data is the owner's again.
  void Wait();

 private:
  void Serve();

  const std::function<void()> errand_;
  Mutex mutex_;
  CondVar changed_;
  bool running_ ABSL_GUARDED_BY(mutex_) = false;
  bool stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread thread_;
};

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_ERRAND_THREAD_H_
