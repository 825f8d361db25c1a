// --trace: a timeline of steps in Chrome's JSON format, which Perfetto opens.

#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_TRACE_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_TRACE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "scheduler/core/stats.h"
#include "scheduler/engine/engine.h"

namespace quire::scheduler {

// Thread-safe. Recording only queues an event. A background thread formats and
// writes, and leaves valid JSON after each write, so a killed process loses
// only its last events. If a slow disk lets the queue fill, events are dropped,
// and the trace says how many.
class Trace {
 public:
  // Opens and locks the file without changing it. Refuses a file that another
  // server is writing, or that holds anything but a trace. Errors name the
  // file.
  static absl::StatusOr<std::unique_ptr<Trace>> Open(const std::string& path);

  // Writes what is queued.
  virtual ~Trace() = default;

  // Begins to write, from the first record. Call it once, after the server has
  // bound its ports. An earlier trace is renamed: t.json to t.1.json, or to the
  // next free number. A failure to write is logged, and ends the tracing.
  virtual void Start() = 0;

  // For the engine's `on_step`, with its statistics at that time.
  virtual void RecordStep(const StepRecord& step,
                          const SchedulerStats& stats) = 0;

  // For the engine's `on_ready_changed`.
  virtual void RecordReady(bool ready) = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_TRACE_H_
