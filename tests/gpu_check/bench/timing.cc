#include "tests/gpu_check/bench/timing.h"

#include <algorithm>
#include <chrono>
#include <vector>

#include "common/status.h"

namespace quire::gpu_check {

absl::StatusOr<double> MedianSeconds(
    const Timing& timing, const std::function<absl::Status()>& launch,
    const std::function<absl::Status()>& wait) {
  std::vector<std::chrono::duration<double>> times;
  for (int round = 0; round <= timing.rounds; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < timing.repeats; ++i) QUIRE_RETURN_IF_ERROR(launch());
    QUIRE_RETURN_IF_ERROR(wait());
    if (round > 0) times.emplace_back(std::chrono::steady_clock::now() - start);
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2].count() / timing.repeats;
}

absl::StatusOr<double> TimeAsGraph(kernels::Backend& backend,
                                   const Timing& timing, int count,
                                   const std::function<void(int)>& call) {
  const auto calls = [&] {
    for (int i = 0; i < count; ++i) call(i);
    return absl::OkStatus();
  };
  QUIRE_RETURN_IF_ERROR(calls());
  QUIRE_RETURN_IF_ERROR(backend.Wait());
  QUIRE_ASSIGN_OR_RETURN(const auto graph, backend.Capture(calls));
  const auto launch = [&] {
    graph->Launch();
    return absl::OkStatus();
  };
  QUIRE_ASSIGN_OR_RETURN(
      const double seconds,
      MedianSeconds(timing, launch, [&] { return backend.Wait(); }));
  return seconds / count;
}

absl::StatusOr<std::string> AsJson(const absl::StatusOr<double>& seconds) {
  if (!seconds.ok()) return seconds.status();
  return fmt::format(R"({{"seconds": {}}})", *seconds);
}

}  // namespace quire::gpu_check
