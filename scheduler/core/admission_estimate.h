#ifndef QUIRE_SCHEDULER_CORE_ADMISSION_ESTIMATE_H_
#define QUIRE_SCHEDULER_CORE_ADMISSION_ESTIMATE_H_

#include <cstdint>
#include <optional>

#include "common/step/ids.h"

namespace quire::scheduler {

// What the last prefix-cache lookup found for a waiting sequence. A lookup
// takes time in proportion to its hit, so the planner does not repeat it for a
// sequence that it passed over, as long as the reason stands. A sequence is
// only ever admitted after a fresh lookup.
struct AdmissionEstimate {
  // A running sequence that is computing the start of the same prompt.
  struct Leader {
    SlotId slot = 0;
    uint32_t generation = 0;
    int32_t common_tokens = 0;  // In whole blocks.
  };

  std::optional<Leader> leader;
  // The count of admissions when the figures below were worked out, if they
  // were. They hold until the next admission, which may bring a longer hit.
  std::optional<int64_t> as_of;
  int32_t uncached_tokens = 0;
  int64_t demand = 0;  // In blocks, with the admission margin.
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_ADMISSION_ESTIMATE_H_
