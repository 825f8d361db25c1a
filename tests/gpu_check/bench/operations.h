// The commands of gpu_bench that time something, whose usage explains their
// numbers. Those start after ROUNDS and REPEATS. Each returns a line of JSON.

#ifndef QUIRE_TESTS_GPU_CHECK_BENCH_OPERATIONS_H_
#define QUIRE_TESTS_GPU_CHECK_BENCH_OPERATIONS_H_

#include <string>

#include "absl/status/statusor.h"
#include "kernels/backend.h"
#include "tests/gpu_check/bench/commands.h"
#include "tests/gpu_check/bench/timing.h"

namespace quire::gpu_check {

absl::StatusOr<std::string> TimeCopy(kernels::Backend& backend,
                                     const Timing& timing,
                                     const Command& command);
absl::StatusOr<std::string> TimeAttention(kernels::Backend& backend,
                                          const Timing& timing,
                                          const Command& command);
absl::StatusOr<std::string> TimeExperts(kernels::Backend& backend,
                                        const Timing& timing,
                                        const Command& command);
absl::StatusOr<std::string> TimeProduct(kernels::Backend& backend,
                                        const Timing& timing,
                                        const Command& command);
absl::StatusOr<std::string> TimeSampler(kernels::Backend& backend,
                                        const Timing& timing,
                                        const Command& command);

}  // namespace quire::gpu_check

#endif  // QUIRE_TESTS_GPU_CHECK_BENCH_OPERATIONS_H_
