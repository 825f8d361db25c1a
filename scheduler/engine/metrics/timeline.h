#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_TIMELINE_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_TIMELINE_H_

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "scheduler/core/stats.h"
#include "scheduler/engine/clock.h"
#include "scheduler/engine/engine.h"

namespace quire::scheduler {

// Every trace starts with these bytes.
inline constexpr std::string_view kTraceOpening =
    R"([{"ph":"M","pid":1,"name":"process_name","args":{"name":"quire"}})";

// Formats the engine's events on tracks, as the elements of a JSON array in
// Chrome's trace event format. Events must be added in time order.
class Timeline {
 public:
  explicit Timeline(Time origin);

  void AddStep(const StepRecord& step, const SchedulerStats& stats);
  void AddInstant(Time time, std::string_view name);

  // Returns the text added since the last call. Concatenated, the results lack
  // only the closing "]".
  std::string TakeText() { return std::exchange(text_, {}); }

 private:
  // Two steps are in flight at once, and slices on one track may not overlap.
  enum Track { kEpochs = 1, kWorker, kEvenSteps, kOddSteps, kTrackEnd };

  int64_t Microseconds(Time time) const;
  void AddSlice(Track track, std::string_view name, int64_t begin, int64_t end,
                std::string_view arguments);
  void AddCounters(std::string_view name, int64_t time, std::string values,
                   std::string& last_values);

  const Time origin_;
  std::string text_;
  std::array<int64_t, kTrackEnd> track_ends_{};
  uint64_t epoch_ = UINT64_MAX;
  // Counters are written only when they change.
  std::string last_batch_;
  std::string last_blocks_;
  std::string last_requests_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_TIMELINE_H_
