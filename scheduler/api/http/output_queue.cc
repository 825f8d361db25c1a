#include "scheduler/api/http/output_queue.h"

#include <utility>

namespace quire::scheduler::http {
namespace {

constexpr size_t kSmallBytes = size_t{16} << 10;

}  // namespace

void OutputQueue::Append(std::string bytes) {
  if (bytes.empty()) return;
  if (!empty() && pieces_.back().size() + bytes.size() <= kSmallBytes) {
    pieces_.back() += bytes;
  } else {
    pieces_.push_back(std::move(bytes));
  }
}

void OutputQueue::Consume(size_t bytes) {
  written_ += bytes;
  const size_t rest = front().size();
  if (rest == 0) {
    pieces_.erase(pieces_.begin());
    written_ = 0;
  } else if (written_ > kSmallBytes && written_ / 7 >= rest) {
    // Copying only the last eighth keeps the cost of freeing the rest small.
    std::string(front()).swap(pieces_.front());
    written_ = 0;
  }
}

size_t OutputQueue::held_bytes() const {
  size_t bytes = 0;
  for (const std::string& piece : pieces_) bytes += piece.size();
  return bytes;
}

}  // namespace quire::scheduler::http
