#ifndef QUIRE_WORKER_RUNTIME_WORKER_H_
#define QUIRE_WORKER_RUNTIME_WORKER_H_

#include "absl/status/status.h"
#include "common/flags/service_flags.h"
#include "worker/runtime/watchdog.h"

namespace quire::worker {

// Serves as one rank, epoch after epoch, redialling a scheduler that is away.
// Returns OK when the scheduler releases it, or the error that another try
// would not mend: the model cannot be loaded, the flags rule out a group, or
// the scheduler turns it away. It keeps `watchdog` up to date, and also returns
// OK if they are leaving when a stream ends.
absl::Status RunWorker(const WorkerCommandLine& flags, Watchdog* watchdog);

}  // namespace quire::worker

#endif  // QUIRE_WORKER_RUNTIME_WORKER_H_
