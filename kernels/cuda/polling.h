#ifndef QUIRE_KERNELS_CUDA_POLLING_H_
#define QUIRE_KERNELS_CUDA_POLLING_H_

#include <chrono>
#include <thread>

#include "absl/status/statusor.h"
#include "common/status.h"

namespace quire::kernels::cuda {

// Calls `done` until it returns true or an error. This spins at first, since a
// sleep would overshoot a short wait.
template <typename Done>
absl::Status PollUntil(Done done) {
  using Clock = std::chrono::steady_clock;
  const auto spin_until = Clock::now() + std::chrono::microseconds(500);
  while (true) {
    QUIRE_ASSIGN_OR_RETURN(const bool finished, absl::StatusOr<bool>(done()));
    if (finished) return absl::OkStatus();
    if (Clock::now() < spin_until) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_POLLING_H_
