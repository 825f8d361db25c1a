// Lets code that knows nothing of clients ask before it allocates, and learn
// when its result is no longer wanted.

#ifndef QUIRE_COMMON_WORK_METER_H_
#define QUIRE_COMMON_WORK_METER_H_

#include <algorithm>
#include <cstddef>
#include <limits>

#include "absl/status/statusor.h"
#include "common/status.h"

namespace quire {

// Meters one job. This class allows everything, and a subclass sets limits.
// After its first error a meter gives only that error, so a job that tries
// alternatives cannot mistake a refusal for a dead end. Not thread-safe.
class WorkMeter {
 public:
  WorkMeter() = default;
  WorkMeter(const WorkMeter&) = delete;
  WorkMeter& operator=(const WorkMeter&) = delete;
  virtual ~WorkMeter() = default;

  // Notes work that is about as long as reading `bytes` of text. An error means
  // that the job should stop. Cheap enough for an inner loop.
  absl::Status Spend(size_t bytes) {
    spent_ += bytes;
    return spent_ < kBytesPerCheck ? absl::OkStatus() : Check();
  }

  // As Spend, but always asks whether the job is still wanted.
  absl::Status Check();

 protected:
  // Returns how much memory the job may hold, which is `bytes` or more.
  virtual absl::StatusOr<size_t> Grant(size_t /*bytes*/) {
    return std::numeric_limits<size_t>::max();
  }
  virtual absl::Status CheckWanted() const { return absl::OkStatus(); }

 private:
  friend class MemoryCharge;

  static constexpr size_t kBytesPerCheck = size_t{64} << 10;

  absl::Status Raise(size_t bytes);
  absl::Status Note(const absl::Status& result);

  size_t used_ = 0;
  size_t granted_ = 0;
  size_t spent_ = 0;  // Since the last check.
  absl::Status status_;
};

// Memory that counts against a meter, until this is destroyed. Charge before
// allocating. After an error the charge is as it was.
class MemoryCharge {
 public:
  explicit MemoryCharge(WorkMeter& meter) : meter_(meter) {}
  MemoryCharge(const MemoryCharge&) = delete;
  MemoryCharge& operator=(const MemoryCharge&) = delete;
  ~MemoryCharge() { Remove(bytes_); }

  absl::Status Add(size_t bytes) {
    if (meter_.used_ + bytes > meter_.granted_) [[unlikely]] {
      QUIRE_RETURN_IF_ERROR(meter_.Raise(meter_.used_ + bytes));
    }
    meter_.used_ += bytes;
    bytes_ += bytes;
    return absl::OkStatus();
  }
  void Remove(size_t bytes) {
    meter_.used_ -= bytes;
    bytes_ -= bytes;
  }
  absl::Status Resize(size_t bytes) {
    if (bytes > bytes_) return Add(bytes - bytes_);
    Remove(bytes_ - bytes);
    return absl::OkStatus();
  }

  // Lets a vector or a string take `more` elements without allocating. It must
  // grow only in this way, and always with the same charge.
  template <typename Buffer>
  absl::Status MakeRoom(Buffer& buffer, size_t more) {
    if (more <= buffer.capacity() - buffer.size()) return absl::OkStatus();
    constexpr size_t kElementBytes = sizeof(typename Buffer::value_type);
    const size_t before = buffer.capacity();
    const size_t after = std::max(buffer.size() + more, 2 * before);
    QUIRE_RETURN_IF_ERROR(Add(after * kElementBytes));
    buffer.reserve(after);
    // A string's first capacity is within the object, and was never charged.
    if (before > Buffer().capacity()) Remove(before * kElementBytes);
    return absl::OkStatus();
  }

  WorkMeter& meter() const { return meter_; }

 private:
  WorkMeter& meter_;
  size_t bytes_ = 0;
};

}  // namespace quire

#endif  // QUIRE_COMMON_WORK_METER_H_
