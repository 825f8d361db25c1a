// Finds the request that keeps crashing the workers. A crash counts against
// every request that was in flight, so one is failed only for crashes during
// which it ran alone, as a *suspect*. There are two ways to become one.

#ifndef QUIRE_SCHEDULER_CORE_CRASH_BLAME_H_
#define QUIRE_SCHEDULER_CORE_CRASH_BLAME_H_

#include <cstdint>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "scheduler/core/request.h"
#include "scheduler/core/sequence.h"

namespace quire::scheduler {

// Crashes with no progress between them, which is a token for each choice that
// was running. Every request that reaches the first number is a suspect until
// it makes progress, and at the second it fails.
inline constexpr int kCrashesToSuspect = 2;
inline constexpr int kCrashesToFail = 4;

// Crashes with progress between them, but never `kStepsToAcquit` steps. Killed
// workers look the same, so these take more, and each crash puts only the
// likeliest request on probation.
inline constexpr int kCrashesToProbation = 8;
inline constexpr int kCrashesOnProbationToFail = 4;
inline constexpr int kStepsToAcquit = 128;

// Not thread-safe.
class CrashBlame {
 public:
  // Counts a crash against these requests, and returns those that must fail.
  std::vector<std::pair<RequestId, absl::Status>> NoteCrash(
      std::span<const RequestState* const> in_flight);

  // These note that a step with a chunk of the request has ended well, and the
  // tokens that one gave it. `step` is a number that no other step has.
  void NoteStep(RequestId request, int64_t step);
  void NoteTokens(RequestId request, int64_t count);

  // Must be called before a request is destroyed.
  void Forget(RequestId request) { records_.erase(request); }

  // Returns the request that must run alone now, or null.
  const RequestState* Suspect() const;
  bool empty() const { return records_.empty(); }

 private:
  struct Record {
    const RequestState* request = nullptr;
    int crashes_without_progress = 0;
    int64_t tokens_to_progress = 0;
    int crashes = 0;
    bool on_probation = false;
    int crashes_on_probation = 0;
    int steps_since_crash = 0;
    int64_t last_step = -1;
  };

  static absl::Status Verdict(const Record& record);

  std::map<RequestId, Record> records_;
};

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_CRASH_BLAME_H_
