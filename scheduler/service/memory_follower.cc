#include "scheduler/service/memory_follower.h"

#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <optional>

#include "common/process/host_limits.h"

namespace quire::scheduler {
namespace {

constexpr std::chrono::seconds kPeriod{1};
constexpr int64_t kMinBudget = int64_t{16} << 20;
// Far above real use. A larger reply would take many seconds just to write.
constexpr int64_t kMaxBudget = int64_t{4} << 30;
constexpr int64_t kTrimBytes = int64_t{1} << 20;
constexpr int kMappedBlockBytes = 1 << 20;

class Follower {
 public:
  Follower(MemoryBudget& budget, bool follow)
      : budget_(budget), follow_(follow) {}

  void Update() {
    std::optional<ProcessMemory> now = OwnMemory();
    if (now && Uncounted(*now) > uncounted_ + kTrimBytes) {
      malloc_trim(0);
      now = OwnMemory();
      if (now) uncounted_ = Uncounted(*now);
    }
    if (!now) return;
    uncounted_ = std::min(uncounted_, Uncounted(*now));
    if (!follow_) return;
    // What clients hold is theirs to use again, and so is still room.
    const int64_t room = std::min(AvailableMemoryBytes() + Growth(*now),
                                  RoomUnderResourceLimits(at_start_));
    budget_.SetLimit(DefaultClientMemory(room));
  }

 private:
  int64_t Growth(const ProcessMemory& now) const {
    return std::max<int64_t>(now.anonymous - at_start_.anonymous, 0);
  }
  int64_t Uncounted(const ProcessMemory& now) const {
    return std::max<int64_t>(Growth(now) - budget_.used(), 0);
  }

  MemoryBudget& budget_;
  const bool follow_;
  const ProcessMemory at_start_ = OwnMemory().value_or(ProcessMemory());
  int64_t uncounted_ = 0;  // The least since the last trim.
};

}  // namespace

int64_t DefaultClientMemory(int64_t room) {
  return std::clamp(room / 2, kMinBudget, kMaxBudget);
}

std::jthread StartMemoryFollower(MemoryBudget& budget, bool follow) {
  // By default these thresholds rise with the largest block yet freed, and each
  // thread's arena then keeps tens of megabytes that no other can use.
  mallopt(M_MMAP_THRESHOLD, kMappedBlockBytes);
  mallopt(M_TRIM_THRESHOLD, 4 * kMappedBlockBytes);
  // Loading the tokenizer leaves much behind.
  malloc_trim(0);
  Follower follower(budget, follow);
  follower.Update();
  return std::jthread([follower](const std::stop_token& token) mutable {
    std::promise<void> stop;
    const std::future<void> stopped = stop.get_future();
    const std::stop_callback on_stop(token, [&stop] { stop.set_value(); });
    while (stopped.wait_for(kPeriod) == std::future_status::timeout) {
      follower.Update();
    }
  });
}

}  // namespace quire::scheduler
