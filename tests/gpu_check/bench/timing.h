#ifndef QUIRE_TESTS_GPU_CHECK_BENCH_TIMING_H_
#define QUIRE_TESTS_GPU_CHECK_BENCH_TIMING_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "kernels/backend.h"

namespace quire::gpu_check {

struct Timing {
  int rounds = 0;
  int repeats = 0;  // In a round, between two waits.
};

// The seconds of one `launch`, in the median round. A first round, which is not
// counted, loads the kernels and raises the clocks.
absl::StatusOr<double> MedianSeconds(
    const Timing& timing, const std::function<absl::Status()>& launch,
    const std::function<absl::Status()>& wait);

// Captures `count` calls as one graph, and returns the seconds per call.
absl::StatusOr<double> TimeAsGraph(kernels::Backend& backend,
                                   const Timing& timing, int count,
                                   const std::function<void(int)>& call);

absl::StatusOr<std::string> AsJson(const absl::StatusOr<double>& seconds);

}  // namespace quire::gpu_check

#endif  // QUIRE_TESTS_GPU_CHECK_BENCH_TIMING_H_
