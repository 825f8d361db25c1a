// The scalar steps of sampling, shared by every back end. Under them a finite
// logit stays finite, however extreme the settings, and -inf stays -inf.

#ifndef QUIRE_KERNELS_SAMPLE_RULES_H_
#define QUIRE_KERNELS_SAMPLE_RULES_H_

#include <algorithm>
#include <limits>

#include "kernels/random.h"
#include "kernels/sample_params.h"

namespace quire::kernels {

// The logit of a token that cannot be drawn.
inline constexpr float kImpossible = -std::numeric_limits<float>::infinity();

// A floor is the lowest logit that a filter keeps. This one keeps all but -inf.
inline constexpr float kNoFloor = std::numeric_limits<float>::lowest();

constexpr float Saturate(float value) {
  return std::clamp(value, std::numeric_limits<float>::lowest(),
                    std::numeric_limits<float>::max());
}

constexpr float Biased(float logit, float bias) {
  return logit == kImpossible ? logit : Saturate(logit + bias);
}

constexpr bool HasPenalty(const SamplingKnobs& knobs) {
  return knobs.repetition_penalty != 1 || knobs.presence_penalty != 0 ||
         knobs.frequency_penalty != 0;
}

// Penalises a token of the history that was generated `output_count` times.
constexpr float Penalised(float logit, const SamplingKnobs& knobs,
                          int output_count) {
  if (logit == kImpossible) return logit;
  logit = Saturate(logit < 0 ? logit * knobs.repetition_penalty
                             : logit / knobs.repetition_penalty);
  if (output_count == 0) return logit;
  logit = Biased(logit, -knobs.frequency_penalty * output_count);
  return Biased(logit, -knobs.presence_penalty);
}

// `log_sum` is the log of the row's sum of exp(logit - highest).
constexpr float Logprob(float logit, float highest, float log_sum) {
  return logit == kImpossible ? logit : Saturate(logit - highest - log_sum);
}

// Top-p keeps a token if the likelier tokens' total weight is below this.
// Rounding to fp32 makes a top_p of 0.8 keep exactly eight of ten equal tokens.
// The result is positive, so the likeliest token is always kept.
constexpr double TopPWeight(float top_p, double total_weight) {
  return std::max(static_cast<float>(top_p * total_weight),
                  std::numeric_limits<float>::min());
}

// The token drawn is the first, in order of id, at which the running sum of
// the kept tokens' weights exceeds this.
constexpr double DrawnWeight(const SampleRow& row, double kept_weight) {
  return kept_weight * UniformDraw(row.knobs.seed, row.knobs.choice_index,
                                   row.length - row.prompt_length);
}

}  // namespace quire::kernels

#endif  // QUIRE_KERNELS_SAMPLE_RULES_H_
