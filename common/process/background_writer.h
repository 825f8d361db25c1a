#ifndef QUIRE_COMMON_PROCESS_BACKGROUND_WRITER_H_
#define QUIRE_COMMON_PROCESS_BACKGROUND_WRITER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <string>
#include <string_view>

#include "common/mutex.h"

namespace quire {

// Writes lines to a descriptor, in order, on a thread of its own, so that no
// caller waits for the reader. The descriptor stays blocking, since other
// processes share that setting. Thread-safe.
//
// A writer is never destroyed: nothing can end a write that is blocked.
class BackgroundWriter {
 public:
  // Returns the line that stands for `count` lost ones.
  using DescribeGap = std::function<std::string(uint64_t count)>;

  // `capacity` bounds the bytes that wait. The result must stay reachable.
  static BackgroundWriter& Start(int fd, size_t capacity,
                                 DescribeGap describe_gap = {});
  ~BackgroundWriter() = delete;

  // Once the buffer is full, lines are dropped until half of it is free again.
  void Write(std::string_view line);

  // Waits until all is written, but gives up on a reader that has stopped or is
  // very slow. A signal handler may call it.
  void Flush() const;

  // Lines that found the buffer full, or that the descriptor refused.
  uint64_t dropped() const { return dropped_; }

 private:
  // Whole lines that go out in one write.
  struct Batch {
    std::string text;
    uint64_t lines = 0;
  };

  BackgroundWriter(int fd, size_t capacity, DescribeGap describe_gap);

  [[noreturn]] void Run();
  void Append(std::string_view text, uint64_t lines)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool WriteOut(std::string_view text);

  const int fd_;
  const size_t capacity_;
  const DescribeGap describe_gap_;
  std::atomic<size_t> unwritten_bytes_ = 0;  // Changed only under the lock.
  std::atomic<uint64_t> written_bytes_ = 0;
  std::atomic<uint64_t> dropped_ = 0;

  Mutex mutex_;  // Never held while writing.
  CondVar filled_;
  std::deque<Batch> batches_ ABSL_GUARDED_BY(mutex_);
  bool full_ ABSL_GUARDED_BY(mutex_) = false;
  // Lines lost since the last gap was described.
  uint64_t gap_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace quire

#endif  // QUIRE_COMMON_PROCESS_BACKGROUND_WRITER_H_
