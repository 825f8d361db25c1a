#include "scheduler/api/lease_meter.h"

#include "common/status.h"

namespace quire::scheduler {
namespace {

// A little is leased ahead, so that few charges take the budget's lock.
constexpr size_t kSpareBytes = size_t{8} << 10;

}  // namespace

MemoryLease LeaseMeter::Keep(size_t bytes) && {
  lease_.Force(bytes);
  return std::move(lease_);
}

absl::StatusOr<size_t> LeaseMeter::Grant(size_t bytes) {
  QUIRE_RETURN_IF_ERROR(lease_.Resize(bytes + kSpareBytes, what_));
  return lease_.bytes();
}

absl::Status LeaseMeter::CheckWanted() const {
  return lease_.caller()->has_left() ? absl::CancelledError()
                                     : absl::OkStatus();
}

}  // namespace quire::scheduler
