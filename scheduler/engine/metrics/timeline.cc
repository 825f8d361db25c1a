#include "scheduler/engine/metrics/timeline.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "common/escape.h"
#include "fmt/core.h"

namespace quire::scheduler {
namespace {

// Clamps the duration, because a worker may report any number, even NaN.
int64_t ToMicroseconds(double seconds) {
  return seconds > 0 ? std::llround(std::min(seconds, 1e9) * 1e6) : 0;
}

}  // namespace

Timeline::Timeline(Time origin) : origin_(origin), text_(kTraceOpening) {
  for (const auto& [track, name] : {std::pair{kEpochs, "epochs"},
                                    {kWorker, "worker (rank 0)"},
                                    {kEvenSteps, "in flight, even steps"},
                                    {kOddSteps, "in flight, odd steps"}}) {
    text_ += fmt::format(
        ",\n"
        R"({{"ph":"M","pid":1,"tid":{},"name":"thread_name",)"
        R"("args":{{"name":"{}"}}}})",
        static_cast<int>(track), name);
  }
}

void Timeline::AddStep(const StepRecord& step, const SchedulerStats& stats) {
  if (std::exchange(epoch_, step.epoch) != step.epoch) {
    AddInstant(step.submitted, fmt::format("epoch {}", step.epoch));
  }
  const int64_t answered = Microseconds(step.answered);
  const std::string batch = fmt::format(R"("sequences":{},"tokens":{})",
                                        step.num_sequences, step.num_tokens);
  const std::string arguments =
      fmt::format(R"("epoch":{},"step":{},{},"token_budget":{})", step.epoch,
                  step.step, batch, step.token_budget);
  AddSlice(step.step % 2 == 0 ? kEvenSteps : kOddSteps, "in flight",
           Microseconds(step.submitted), answered, arguments);

  // The worker has its own clock and reports only durations, so its slices are
  // placed backwards from the time when its result arrived.
  const int64_t began = std::max(answered - ToMicroseconds(step.busy_seconds),
                                 track_ends_[kWorker]);
  const int64_t idle = ToMicroseconds(step.idle_seconds);
  if (idle > 0 && began > track_ends_[kWorker]) {
    AddSlice(kWorker, "idle", began - idle, began, "");
  }
  AddSlice(kWorker, "step", began, answered,
           fmt::format(R"({},"busy_us":{},"idle_us":{})", arguments,
                       ToMicroseconds(step.busy_seconds), idle));

  AddCounters("batch", began, batch, last_batch_);
  AddCounters("KV blocks", answered,
              fmt::format(R"("active":{},"pinned":{},"cached":{},"free":{})",
                          stats.active_blocks, stats.pinned_blocks,
                          stats.cached_blocks, stats.free_blocks),
              last_blocks_);
  AddCounters("requests", answered,
              fmt::format(R"("running":{},"waiting":{})",
                          stats.running_requests, stats.waiting_requests),
              last_requests_);
}

void Timeline::AddInstant(Time time, std::string_view name) {
  text_ += fmt::format(
      ",\n"
      R"({{"ph":"i","s":"t","pid":1,"tid":{},"name":{},"ts":{}}})",
      static_cast<int>(kEpochs), Quoted(name), Microseconds(time));
}

int64_t Timeline::Microseconds(Time time) const {
  return std::chrono::duration_cast<std::chrono::microseconds>(time - origin_)
      .count();
}

void Timeline::AddSlice(Track track, std::string_view name, int64_t begin,
                        int64_t end, std::string_view arguments) {
  begin = std::max(begin, track_ends_[track]);
  track_ends_[track] = std::max(begin, end);
  text_ += fmt::format(
      ",\n"
      R"({{"ph":"X","pid":1,"tid":{},"name":"{}","ts":{},"dur":{},)"
      R"("args":{{{}}}}})",
      static_cast<int>(track), name, begin, track_ends_[track] - begin,
      arguments);
}

void Timeline::AddCounters(std::string_view name, int64_t time,
                           std::string values, std::string& last_values) {
  if (values == last_values) return;
  text_ += fmt::format(
      ",\n"
      R"({{"ph":"C","pid":1,"name":"{}","ts":{},)"
      R"("args":{{{}}}}})",
      name, time, values);
  last_values = std::move(values);
}

}  // namespace quire::scheduler
