#ifndef QUIRE_KERNELS_CUDA_SWITCHES_H_
#define QUIRE_KERNELS_CUDA_SWITCHES_H_

#include <cstdlib>
#include <string_view>

#include "absl/status/statusor.h"
#include "common/status.h"

namespace quire::kernels::cuda {

// Returns whether a feature is on, which it is unless `variable` is 0 in the
// environment. Unlike a flag, a variable also reaches libquire_attention.
inline absl::StatusOr<bool> SwitchIsOn(const char* variable) {
  const char* const text = std::getenv(variable);
  const std::string_view value = text != nullptr ? text : "";
  if (value.empty() || value == "1") return true;
  if (value == "0") return false;
  return InvalidArgument("{} must be 0 or 1, not '{}'", variable, value);
}

}  // namespace quire::kernels::cuda

#endif  // QUIRE_KERNELS_CUDA_SWITCHES_H_
