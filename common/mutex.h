// The project's lock. It is std::mutex, which ThreadSanitizer understands, with
// the annotations that let clang prove that a lock is held where it is needed.
//
// Mark data with ABSL_GUARDED_BY(mutex_), and a function whose caller must hold
// the lock with ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_). `./run lint` checks both
// everywhere but in constructors and destructors.

#ifndef QUIRE_COMMON_MUTEX_H_
#define QUIRE_COMMON_MUTEX_H_

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "absl/base/thread_annotations.h"

namespace quire {

// Not recursive. Prefer MutexLock to calling these methods.
class ABSL_LOCKABLE Mutex {
 public:
  void Lock() ABSL_EXCLUSIVE_LOCK_FUNCTION() { mutex_.lock(); }
  void Unlock() ABSL_UNLOCK_FUNCTION() { mutex_.unlock(); }

 private:
  friend class CondVar;
  friend class MutexLock;

  std::mutex mutex_;
};

// Holds a mutex to the end of the scope, or until Unlock().
class ABSL_SCOPED_LOCKABLE MutexLock {
 public:
  [[nodiscard]] explicit MutexLock(Mutex& mutex)
      ABSL_EXCLUSIVE_LOCK_FUNCTION(mutex)
      : lock_(mutex.mutex_) {}
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;
  ~MutexLock() ABSL_UNLOCK_FUNCTION() = default;

  void Unlock() ABSL_UNLOCK_FUNCTION() { lock_.unlock(); }

 private:
  std::unique_lock<std::mutex> lock_;
};

// A wait releases the mutex meanwhile, and may end for no reason, so call it in
// a loop. It takes no predicate, because clang checks a lambda as if no lock
// were held.
class CondVar {
 public:
  using Clock = std::chrono::steady_clock;

  void Wait(Mutex& mutex) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock held(mutex.mutex_, std::adopt_lock);
    condition_.wait(held);
    held.release();
  }

  // Returns false if the deadline has passed.
  bool WaitUntil(Mutex& mutex, Clock::time_point deadline)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex) {
    std::unique_lock held(mutex.mutex_, std::adopt_lock);
    const std::cv_status status = condition_.wait_until(held, deadline);
    held.release();
    return status == std::cv_status::no_timeout;
  }

  void NotifyOne() { condition_.notify_one(); }
  void NotifyAll() { condition_.notify_all(); }

 private:
  std::condition_variable condition_;
};

}  // namespace quire

#endif  // QUIRE_COMMON_MUTEX_H_
