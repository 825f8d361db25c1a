// --trace: a timeline of steps in Chrome's JSON format, which Perfetto opens.

#ifndef QUIRE_SCHEDULER_ENGINE_METRICS_TRACE_H_
#define QUIRE_SCHEDULER_ENGINE_METRICS_TRACE_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "scheduler/core/stats.h"
#include "scheduler/engine/engine.h"

namespace quire::scheduler {

// Thread-safe. Recording only queues; a thread of its own formats and writes,
// and leaves whole JSON after each write, so a killed process loses only its
// last moments. What a slow disk leaves no room for is dropped, and the trace
// says so.
class Trace {
 public:
  // Claims the file, and changes nothing in it. Refuses one that another server
  // is writing, or that holds anything but a trace. Errors name it.
  static absl::StatusOr<std::unique_ptr<Trace>> Open(const std::string& path);

  // Writes what is queued.
  virtual ~Trace() = default;

  // Begins to write, from the first record. Call it once, when the server is
  // sure of its ports. An earlier trace moves aside: t.json to t.1.json, or to
  // the next free number. A failure to write is logged, and ends the tracing.
  virtual void Start() = 0;

  // For the engine's `on_step`, with its statistics at that time.
  virtual void RecordStep(const StepRecord& step,
                          const SchedulerStats& stats) = 0;

  // For the engine's `on_ready_changed`.
  virtual void RecordReady(bool ready) = 0;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_ENGINE_METRICS_TRACE_H_
