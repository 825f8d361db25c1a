#ifndef QUIRE_CLI_SERVE_RANDOM_SECRET_H_
#define QUIRE_CLI_SERVE_RANDOM_SECRET_H_

#include <unistd.h>

#include <array>
#include <cstdint>
#include <string>

#include "common/status.h"

namespace quire::cli {

// Draws 128 random bits, and returns them as hex digits.
inline absl::StatusOr<std::string> RandomSecret() {
  std::array<uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof(bits)) != 0) {
    return ErrnoError("cannot draw a secret");
  }
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

}  // namespace quire::cli

#endif  // QUIRE_CLI_SERVE_RANDOM_SECRET_H_
