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

// Runs one parallel loop at a time, on the caller and on helper threads.
//
// Each thread takes tasks from the front of its own consecutive range, so that
// it reads memory sequentially, and then steals from the back of the others'. A
// loop ends when its tasks are done, without waiting for every thread, so a
// descheduled thread delays only the task it has begun. Idle helpers soon
// sleep.
class ThreadPool {
 public:
  // Takes the index of the task, and that of the thread, below threads().
  using Task = absl::FunctionRef<void(int index, int thread)>;

  // `threads` includes the caller.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return static_cast<int>(queues_.size()); }

  // Runs `task` for each index in [0, count), and waits for all. Only one
  // thread may call this at a time, and never from within a task.
  void ForEach(int count, Task task);

  // Calls `function(row)` for each row in [0, rows), `rows_per_task` per task.
  template <typename Function>
  void ForEachRow(int rows, int rows_per_task, const Function& function) {
    ForEach(DivideUp(rows, rows_per_task), [&](int task, int) {
      const int end = std::min(rows, (task + 1) * rows_per_task);
      for (int row = task * rows_per_task; row < end; ++row) function(row);
    });
  }

 private:
  // A thread's unclaimed tasks, on a cache line of their own.
  struct alignas(64) TaskQueue {
    struct alignas(8) Range {
      int32_t begin = 0;
      int32_t end = 0;
    };

    // Removes a task and returns its index, or -1 if none is left.
    int Claim(bool from_front);

    std::atomic<Range> unclaimed;
  };

  void StopHelpers();
  void HelperLoop(int thread);
  void RunUnclaimed(int thread);

  std::vector<TaskQueue> queues_;
  // A thread reads this only after claiming a task, so the loop has not ended.
  const Task* task_ = nullptr;
  alignas(64) std::atomic<int32_t> unfinished_ = 0;
  alignas(64) std::atomic<int32_t> loops_started_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_CPU_THREAD_POOL_H_
