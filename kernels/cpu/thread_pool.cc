#include "kernels/cpu/thread_pool.h"

#include <chrono>

namespace quire::kernels {
namespace {

void SpinPause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Waits until `word` differs from `old`, and returns it. Gaps within a step
// last microseconds and waking a sleeper takes tens, so this polls before it
// sleeps. It also yields, since the awaited thread may need this core.
int32_t AwaitChange(const std::atomic<int32_t>& word, int32_t old) {
  constexpr int kPollsBetweenYields = 128;
  const auto sleep_time =
      std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  do {
    for (int poll = 0; poll < kPollsBetweenYields; ++poll) {
      if (const int32_t now = word.load(); now != old) return now;
      SpinPause();
    }
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < sleep_time);
  word.wait(old);
  return word.load();
}

}  // namespace

int ThreadPool::TaskQueue::Claim(bool from_front) {
  Range range = unclaimed.load();
  while (range.begin < range.end) {
    const Range rest = from_front ? Range{range.begin + 1, range.end}
                                  : Range{range.begin, range.end - 1};
    if (unclaimed.compare_exchange_weak(range, rest)) {
      return from_front ? range.begin : rest.end;
    }
  }
  return -1;
}

ThreadPool::ThreadPool(int threads) : queues_(threads) {
  helpers_.reserve(threads - 1);
  try {
    for (int thread = 1; thread < threads; ++thread) {
      helpers_.emplace_back([this, thread] { HelperLoop(thread); });
    }
  } catch (...) {
    StopHelpers();  // Destroying a running thread would abort.
    throw;
  }
}

ThreadPool::~ThreadPool() { StopHelpers(); }

void ThreadPool::StopHelpers() {
  stopping_ = true;
  ++loops_started_;
  loops_started_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
}

void ThreadPool::ForEach(int count, Task task) {
  if (count <= 1 || helpers_.empty()) {
    for (int index = 0; index < count; ++index) task(index, 0);
    return;
  }
  task_ = &task;
  unfinished_ = count;
  const auto boundary = [&](int64_t thread) {
    return static_cast<int32_t>(count * thread / threads());
  };
  for (int thread = 0; thread < threads(); ++thread) {
    queues_[thread].unclaimed.store({boundary(thread), boundary(thread + 1)},
                                    std::memory_order_release);
  }
  ++loops_started_;
  loops_started_.notify_all();

  RunUnclaimed(0);
  int32_t unfinished = unfinished_.load();
  while (unfinished != 0) unfinished = AwaitChange(unfinished_, unfinished);
}

void ThreadPool::HelperLoop(int thread) {
  int32_t seen = 0;
  while (true) {
    seen = AwaitChange(loops_started_, seen);
    if (stopping_) return;
    RunUnclaimed(thread);
  }
}

void ThreadPool::RunUnclaimed(int thread) {
  for (int turn = 0; turn < threads(); ++turn) {
    TaskQueue& queue = queues_[(thread + turn) % threads()];
    int finished = 0;
    for (int index = 0; (index = queue.Claim(turn == 0)) >= 0; ++finished) {
      (*task_)(index, thread);
    }
    if (finished > 0 && unfinished_.fetch_sub(finished) == finished) {
      unfinished_.notify_one();
    }
  }
}

}  // namespace quire::kernels
