// What goes into the scheduler and what comes out, in token ids.

#ifndef QUIRE_SCHEDULER_CORE_REQUEST_H_
#define QUIRE_SCHEDULER_CORE_REQUEST_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "common/client_id.h"
#include "common/step/ids.h"
#include "common/step/limits.h"
#include "common/step/plan.h"
#include "common/step/sampling_params.h"

namespace quire::scheduler {

// Chosen by the submitter, who can then expect output before it comes. No id is
// used twice.
using RequestId = uint64_t;

struct TokenRequest {
  RequestId id = 0;
  std::vector<TokenId> prompt;
  // `stop_tokens` holds every id that ends a choice, end-of-sequence ids
  // included. The scheduler sets `choice_index`.
  SamplingParams sampling;
  int32_t num_choices = 1;
  // Lowered to what `StepLimits::max_length()` leaves.
  int32_t max_tokens = std::numeric_limits<int32_t>::max();
  // Under the `priority` policy, lower goes first.
  int32_t priority = 0;
  // Requests share cached blocks only if their salts are equal.
  std::string cache_salt;
  // If not empty, the session that pins choice 0's blocks when it finishes.
  std::string session_id;
  // Whose share it counts against. Tenants share no block and no session.
  ClientId client;
};

enum class Ending {
  kNone,       // More follows.
  kStopToken,  // The last token is one of `stop_tokens`.
  kStopped,    // The submitter found a stop string.
  kLength,
  kCancelled,
  kFailed,
};

// What is new for one choice. Every choice of an accepted request gets exactly
// one output with an ending, which is its last.
struct ChoiceOutput {
  RequestId request = 0;
  int32_t choice = 0;
  NewTokens tokens;                        // New ones; none is ever repeated.
  std::vector<PositionLogprobs> logprobs;  // One per token, if asked for.
  // If asked for, one for each prompt token after the first. They all come with
  // choice 0's first token, and no other choice has a token in an earlier step.
  std::vector<PositionLogprobs> prompt_logprobs;
  // With choice 0's first token: how many prompt tokens came from the cache.
  int32_t cached_tokens = 0;
  // With a choice's first token: how long it waited to be admitted.
  std::optional<double> queue_seconds;
  Ending ending = Ending::kNone;
  absl::Status error;  // Why, for kFailed.
};

// INVALID_ARGUMENT for a prompt that is empty, holds an id outside the
// vocabulary or leaves no room for a token, and for `num_choices` or
// `max_tokens` below 1. `sampling` is the submitter's to check.
absl::Status CheckRequest(const TokenRequest& request,
                          const StepLimits& limits);

// CheckRequest's error for a prompt of `length` tokens, or of `at_least` that
// many, which leaves no room for a token.
absl::Status PromptTooLong(const StepLimits& limits, int64_t length,
                           bool at_least = false);

}  // namespace quire::scheduler

#endif  // QUIRE_SCHEDULER_CORE_REQUEST_H_
