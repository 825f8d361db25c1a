#ifndef QUIRE_SCHEDULER_API_HTTP_OUTPUT_QUEUE_H_
#define QUIRE_SCHEDULER_API_HTTP_OUTPUT_QUEUE_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace quire::scheduler::http {

// The few pieces that a connection has yet to write. Small ones are joined, so
// that they take one write. Large ones are not copied.
class OutputQueue {
 public:
  void Append(std::string bytes);

  bool empty() const { return pieces_.empty(); }
  // What to write next. The queue must not be empty.
  std::string_view front() const {
    return std::string_view(pieces_.front()).substr(written_);
  }
  // Drops the first `bytes` of front().
  void Consume(size_t bytes);

  // Includes what has been written, and could not be freed yet.
  size_t held_bytes() const;

 private:
  std::vector<std::string> pieces_;
  size_t written_ = 0;  // Of the first piece.
};

}  // namespace quire::scheduler::http

#endif  // QUIRE_SCHEDULER_API_HTTP_OUTPUT_QUEUE_H_
