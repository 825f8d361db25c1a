#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_OUTCOME_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_OUTCOME_H_

#include <cstddef>
#include <string_view>

#include "absl/status/status.h"

namespace quire::scheduler {

// How a generation request ended.
enum class Outcome {
  kStop,
  kLength,  // At least one choice reached a length limit.
  kCancelled,
  kDeadlineExceeded,
  kInvalid,
  kUnauthenticated,
  kOverloaded,
  kUnavailable,
  kFailed,
};
inline constexpr size_t kNumOutcomes =
    static_cast<size_t>(Outcome::kFailed) + 1;

// Returns the outcome of a request that ended with `error`.
Outcome OutcomeOf(const absl::Status& error);

// Returns the value of the `reason` label, such as "stop" or "length".
std::string_view NameOf(Outcome outcome);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_OUTCOME_H_
