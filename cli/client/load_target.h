#ifndef QUIRE_CLI_CLIENT_LOAD_TARGET_H_
#define QUIRE_CLI_CLIENT_LOAD_TARGET_H_

#include <chrono>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "common/step/ids.h"

namespace quire::cli {

// The server's own token counts, which are right even if its stream does not
// show every token.
struct ReportedUsage {
  int output_tokens = 0;
  std::optional<int> cached_tokens;
  std::optional<int> input_tokens;
};

// A server that `quire bench` sends requests to, over gRPC or HTTP. Destroying
// it cancels its requests.
class LoadTarget {
 public:
  using Clock = std::chrono::steady_clock;

  struct Event {
    int request = 0;
    int tokens = 0;                   // How many have just arrived.
    std::optional<absl::Status> end;  // Set in a request's last event.
    std::optional<ReportedUsage> usage;
  };

  virtual ~LoadTarget() = default;

  // Starts a request for exactly `output_tokens` greedy tokens, without
  // waiting.
  virtual void Start(int request, const std::vector<TokenId>& prompt,
                     int output_tokens) = 0;

  // The next event of any request, or nothing once the deadline has come.
  virtual std::optional<Event> Next(Clock::time_point deadline) = 0;

  virtual Clock::time_point Now() const { return Clock::now(); }
};

}  // namespace quire::cli

#endif  // QUIRE_CLI_CLIENT_LOAD_TARGET_H_
