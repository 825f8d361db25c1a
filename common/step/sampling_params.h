#ifndef QUIRE_COMMON_STEP_SAMPLING_PARAMS_H_
#define QUIRE_COMMON_STEP_SAMPLING_PARAMS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "common/step/constraint.h"
#include "common/step/ids.h"

namespace quire {

// The most alternatives that a token's logprobs may list.
inline constexpr int kMaxTopLogprobs = 20;
// A logprob count that asks for no logprobs at all.
inline constexpr int kNoLogprobs = -1;
// Workers keep room in each slot for lists of these lengths. The stop tokens
// are a request's own and the model's end-of-sequence tokens together.
inline constexpr int kMaxLogitBiases = 65536;
inline constexpr int kMaxStopTokens = 2048;

struct LogitBias {
  TokenId token = 0;
  float bias = 0;

  bool operator==(const LogitBias&) const = default;
};

// The scalar part of sampling, in the order in which it applies. The defaults
// change nothing.
struct SamplingKnobs {
  float repetition_penalty = 1;  // Counts the prompt and the output.
  float presence_penalty = 0;    // Counts the output only.
  float frequency_penalty = 0;   // Counts the output only.
  float temperature = 1;         // 0 is greedy.
  int32_t top_k = 0;             // 0 is off.
  float top_p = 1;
  float min_p = 0;
  // With the output position, these alone decide a random draw.
  uint64_t seed = 0;
  int32_t choice_index = 0;

  bool operator==(const SamplingKnobs&) const = default;
};

// All that a worker needs to pick one sequence's tokens, already validated.
struct SamplingParams {
  SamplingKnobs knobs;
  std::vector<LogitBias> logit_bias;  // No token twice.
  // `stop_tokens` cannot be drawn until the output has `min_tokens` tokens.
  int32_t min_tokens = 0;
  std::vector<TokenId> stop_tokens;
  // How many alternatives to list beside each token's own logprob.
  int32_t logprobs = kNoLogprobs;
  int32_t prompt_logprobs = kNoLogprobs;
  // Null if any token may be drawn. A request's choices share it, and
  // operator== compares its address.
  std::shared_ptr<const Constraint> constraint;

  bool operator==(const SamplingParams&) const = default;
};

}  // namespace quire

#endif  // QUIRE_COMMON_STEP_SAMPLING_PARAMS_H_
