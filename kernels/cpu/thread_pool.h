#ifndef QUIRE_KERNELS_CPU_THREAD_POOL_H_
#define QUIRE_KERNELS_CPU_THREAD_POOL_H_

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "common/rounding.h"

namespace quire::kernels {

// Runs the tasks of one loop at a time on the caller and on helper threads.
//
// Each thread starts at the front of its own run of consecutive tasks, so that
// it reads memory as one stream, and then claims from the backs of the others'.
// A loop ends when its tasks are done, not when every thread has turned up: a
// thread that the system has descheduled holds up at most the task in its
// hands. Idle helpers soon sleep.
class ThreadPool {
 public:
  // Takes the task's index, and that of its thread, below `threads()`.
  using Task = absl::FunctionRef<void(int index, int thread)>;

  // `threads` counts the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Returns when `task` has run for each index in [0, count). One thread calls
  // it at a time, and never from within a task.
  void ForEach(int count, Task task);

  // Calls `function(row)` for each row in [0, rows), in tasks of
  // `rows_per_task`.
  template <typename Function>
  void ForEachRow(int rows, int rows_per_task, const Function& function) {
    ForEach(DivideUp(rows, rows_per_task), [&](int task, int) {
      const int end = std::min(rows, (task + 1) * rows_per_task);
      for (int row = task * rows_per_task; row < end; ++row) function(row);
    });
  }

 private:
  // A thread's unclaimed tasks, on a cache line of their own.
  struct alignas(64) Share {
    struct alignas(8) Range {
      int32_t begin = 0;
      int32_t end = 0;
    };

    // The index of the task claimed, or -1.
    int Claim(bool from_front);

    std::atomic<Range> unclaimed;
  };

  void StopHelpers();
  void Help(int thread);
  void RunUnclaimed(int thread);

  std::vector<Share> shares_;
  // Read only by a thread with a claim, which keeps the loop from ending.
  const Task* task_ = nullptr;
  alignas(64) std::atomic<int32_t> unfinished_ = 0;
  alignas(64) std::atomic<int32_t> loops_started_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_THREAD_POOL_H_
