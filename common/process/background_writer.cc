#include "common/process/background_writer.h"

#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <utility>

#include "common/process/threads.h"

namespace quire {
namespace {

constexpr int kFlushStallMillis = 1'000;
constexpr int kFlushMaxMillis = 10'000;

}  // namespace

BackgroundWriter& BackgroundWriter::Start(int fd, size_t capacity,
                                          DescribeGap describe_gap) {
  auto* writer = new BackgroundWriter(fd, capacity, std::move(describe_gap));
  StartThreadWithoutSignals([writer] { writer->Run(); }).detach();
  return *writer;
}

BackgroundWriter::BackgroundWriter(int fd, size_t capacity,
                                   DescribeGap describe_gap)
    : fd_(fd), capacity_(capacity), describe_gap_(std::move(describe_gap)) {}

void BackgroundWriter::Write(std::string_view line) {
  MutexLock lock(mutex_);
  full_ = full_ || unwritten_bytes_ >= capacity_;
  if (full_) {
    ++dropped_;
    ++gap_;
    return;
  }
  Append(line, 1);
  lock.Unlock();
  filled_.NotifyOne();
}

// It counts its own sleeps, so time in which the process is stopped is free.
void BackgroundWriter::Flush() const {
  uint64_t written = written_bytes_;
  for (int waited = 0, stalled = 0;
       unwritten_bytes_ > 0 && waited < kFlushMaxMillis &&
       stalled < kFlushStallMillis;
       ++waited) {
    poll(nullptr, 0, 1);
    const uint64_t now = written_bytes_;
    stalled = std::exchange(written, now) == now ? stalled + 1 : 0;
  }
}

void BackgroundWriter::Run() {
  while (true) {
    Batch batch;
    {
      const MutexLock lock(mutex_);
      while (batches_.empty()) filled_.Wait(mutex_);
      batch = std::move(batches_.front());
      batches_.pop_front();
    }
    const bool written = WriteOut(batch.text);

    const MutexLock lock(mutex_);
    if (unwritten_bytes_ - batch.text.size() <= capacity_ / 2) full_ = false;
    if (!written) {
      dropped_ += batch.lines;
      gap_ += batch.lines;
    } else if (!full_ && gap_ > 0 && describe_gap_) {
      Append(describe_gap_(std::exchange(gap_, 0)), 0);
    }
    // This comes last, so that Flush waits for the gap's line too.
    unwritten_bytes_ -= batch.text.size();
  }
}

void BackgroundWriter::Append(std::string_view text, uint64_t lines) {
  // A write of up to PIPE_BUF bytes is atomic, so the lines of processes that
  // share a pipe do not mix.
  if (batches_.empty() ||
      batches_.back().text.size() + text.size() > PIPE_BUF) {
    batches_.emplace_back();
  }
  batches_.back().text += text;
  batches_.back().lines += lines;
  unwritten_bytes_ += text.size();
}

bool BackgroundWriter::WriteOut(std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = write(fd_, text.data(), text.size());
    if (count > 0) {
      text.remove_prefix(count);
      written_bytes_ += count;
    } else if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
      // Another process may have made the descriptor non-blocking.
      pollfd room{fd_, POLLOUT, 0};
      poll(&room, 1, -1);
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace quire
