#include "tests/gpu_check/bench/operands.h"
#include "tests/gpu_check/bench/operations.h"

namespace quire::gpu_check {

// Its speed is the yardstick, so it must not be a kernel of ours.
absl::StatusOr<std::string> TimeCopy(kernels::Backend& backend,
                                     const Timing& timing,
                                     const Command& command) {
  const int64_t bytes = int64_t{command[0]} << 20;
  Operands operands(backend);
  QUIRE_ASSIGN_OR_RETURN(const std::byte* const from, operands.Random(bytes));
  QUIRE_ASSIGN_OR_RETURN(std::byte* const to, operands.Allocate(bytes));
  return AsJson(MedianSeconds(
      timing, [&] { return DriverCopy(from, bytes, to); }, WaitForDevice));
}

}  // namespace quire::gpu_check
