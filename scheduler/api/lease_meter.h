#ifndef QUIRE_SCHEDULER_API_LEASE_METER_H_
#define QUIRE_SCHEDULER_API_LEASE_METER_H_

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "common/work_meter.h"
#include "scheduler/api/caller.h"

namespace quire::scheduler {

// Meters a job that is done for a caller. It leases the most that the job has
// held, and gives MemoryLease's errors, or CANCELLED once the client has left.
class LeaseMeter : public WorkMeter {
 public:
  // `what` is as in MemoryLease::Resize, and must outlive the meter.
  LeaseMeter(std::shared_ptr<Caller> caller, std::string_view what)
      : lease_(std::move(caller)), what_(what) {}

  // Ends the job, and returns a lease on the `bytes` of its result.
  MemoryLease Keep(size_t bytes) &&;

 protected:
  absl::Status CheckWanted() const override;

 private:
  absl::StatusOr<size_t> Grant(size_t bytes) override;

  MemoryLease lease_;
  const std::string_view what_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_API_LEASE_METER_H_
