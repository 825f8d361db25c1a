#ifndef QUIRE_SCHEDULER_CORE_CONFIG_H_
#define QUIRE_SCHEDULER_CORE_CONFIG_H_

#include <cstdint>

#include "common/step/limits.h"

namespace quire::scheduler {

struct SchedulerConfig {
  StepLimits limits;
  // A sequence is admitted only if it, and all running ones, can then grow by
  // this many tokens with no preemption.
  int32_t admission_margin = 16;
  bool prefix_cache = true;
  double session_ttl_seconds = 600;
  double session_quota = 0.5;  // The share of the pool that sessions may hold.
  int32_t max_sessions = 1 << 16;
  // How many more pins than its quota of blocks sessions may have in all. They
  // share blocks, but each pin takes memory.
  int32_t max_repeated_pins = 1 << 22;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_CONFIG_H_
