// Sends a load of streamed requests and times their tokens. The driver is
// independent of the protocol, and uses one thread however many streams are
// open.

#ifndef QUIRE_CLI_BENCH_LOAD_DRIVER_H_
#define QUIRE_CLI_BENCH_LOAD_DRIVER_H_

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "cli/bench/load_statistics.h"
#include "cli/client/load_target.h"

namespace quire::cli {

// A load's requests have lengths evenly spaced from `min` to `max`, so that
// its totals do not depend on a seed.
struct LengthRange {
  int min = 0;
  int max = 0;
};

// Returns text such as "128" or "16-136".
std::string ToString(LengthRange lengths);

struct LoadOptions {
  int requests = 0;
  int shared_prefix = 0;  // Tokens that every prompt starts with.
  LengthRange input_tokens{128, 128};
  LengthRange output_tokens{128, 128};
  // With a `rate`, in requests per second, arrivals are a Poisson process,
  // whatever the server does. Without one, `concurrency` requests are kept in
  // flight.
  std::optional<double> rate;
  int concurrency = 32;
  int seed = 0;  // Decides the order of the lengths, and the arrivals.
  // The vocabulary size and the prompt seed decide the token ids.
  int vocab_size = 0;
  int prompt_seed = 0;
};

// Calls `on_progress` every few seconds with the number of ended requests.
// Fails only if it is stopped: failed requests are part of the result.
absl::StatusOr<LoadResult> DriveLoad(
    LoadTarget& target, const LoadOptions& options, const std::stop_token& stop,
    const std::function<void(int)>& on_progress);

}  // namespace quire::cli

#endif  // QUIRE_CLI_BENCH_LOAD_DRIVER_H_
