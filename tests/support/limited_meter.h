#ifndef QUIRE_TESTS_SUPPORT_LIMITED_METER_H_
#define QUIRE_TESTS_SUPPORT_LIMITED_METER_H_

#include <cstddef>
#include <limits>

#include "common/status.h"
#include "common/work_meter.h"

namespace quire {

// Refuses memory past a limit, and records the most that was held.
class LimitedMeter final : public WorkMeter {
 public:
  explicit LimitedMeter(size_t limit = std::numeric_limits<size_t>::max())
      : limit_(limit) {}

  size_t peak() const { return peak_; }
  // How often the job has asked whether to go on.
  int checks() const { return checks_; }
  void CancelAfter(int checks) { max_checks_ = checks; }

 private:
  absl::StatusOr<size_t> Grant(size_t bytes) override {
    if (bytes > limit_) return ResourceExhausted("over the limit");
    return peak_ = bytes;
  }
  absl::Status CheckWanted() const override {
    return ++checks_ > max_checks_ ? absl::CancelledError() : absl::OkStatus();
  }

  const size_t limit_;
  size_t peak_ = 0;
  int max_checks_ = std::numeric_limits<int>::max();
  mutable int checks_ = 0;
};

}  // namespace quire

#endif  // QUIRE_TESTS_SUPPORT_LIMITED_METER_H_
