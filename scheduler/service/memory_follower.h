#ifndef QUIRE_SCHEDULER_SERVICE_MEMORY_FOLLOWER_H_
#define QUIRE_SCHEDULER_SERVICE_MEMORY_FOLLOWER_H_

#include <cstdint>
#include <thread>

#include "scheduler/api/memory_budget.h"

namespace quire::scheduler {

// The budget for a process that could grow by `room` bytes. Half is left for
// what counting misses, and for the workers.
int64_t DefaultClientMemory(int64_t room);

// Once a second, gives freed memory back to the system, and, if `follow`, fits
// the budget to what the host, the cgroup and the resource limits leave. Start
// it once the process has loaded all that it keeps.
[[nodiscard]] std::jthread StartMemoryFollower(MemoryBudget& budget,
                                               bool follow);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_SERVICE_MEMORY_FOLLOWER_H_
