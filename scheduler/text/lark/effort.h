#ifndef QUIRE_SCHEDULER_TEXT_LARK_EFFORT_H_
#define QUIRE_SCHEDULER_TEXT_LARK_EFFORT_H_

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "common/escape.h"
#include "common/status.h"
#include "common/work_meter.h"

namespace quire::scheduler::lark {

// Bounds the work of translating one thing of a client's, and keeps the first
// error. After an error every step returns early, with a result of no meaning.
// Messages are predicates, for the client's field to be put before.
class Effort {
 public:
  // A step takes some tens of nanoseconds.
  Effort(WorkMeter& meter, size_t max_steps)
      : memory_(meter), max_steps_(max_steps) {}

  // Both return ok().
  bool Spend(size_t steps) {
    steps_ += steps;
    if (steps_ > max_steps_) Fail("is too large or complex to enforce");
    if (ok()) status_ = memory_.meter().Spend(8 * steps);
    return ok();
  }
  // Counts memory until this object is destroyed.
  bool Hold(size_t bytes) {
    if (ok()) status_ = memory_.Add(bytes);
    return Spend(1 + bytes / 64);
  }

  template <typename... Args>
  void Fail(fmt::format_string<Args...> problem, Args&&... args) {
    if (ok()) status_ = InvalidArgument(problem, std::forward<Args>(args)...);
  }
  void Update(const absl::Status& status) { status_.Update(status); }

  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  size_t steps() const { return steps_; }
  MemoryCharge& memory() { return memory_; }

 private:
  MemoryCharge memory_;
  const size_t max_steps_;
  size_t steps_ = 0;
  absl::Status status_;
};

// The start of a client's text, fit for a message.
inline std::string Excerpt(std::string_view text) {
  constexpr size_t kMaxBytes = 160;
  return Printable(text.substr(0, kMaxBytes)) +
         (text.size() > kMaxBytes ? "..." : "");
}

}  // namespace quire::scheduler::lark

#endif  // QUIRE_SCHEDULER_TEXT_LARK_EFFORT_H_
